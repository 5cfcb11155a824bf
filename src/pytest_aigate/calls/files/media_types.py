"""Tells a file's type. Model APIs go by its content, so that comes before its name."""

import re

PNG, JPEG, GIF, WEBP = "image/png", "image/jpeg", "image/gif", "image/webp"
PDF, WAV, MP3 = "application/pdf", "audio/wav", "audio/mpeg"
_OFFICE = "application/vnd.openxmlformats-officedocument"
DOCX = f"{_OFFICE}.wordprocessingml.document"
XLSX = f"{_OFFICE}.spreadsheetml.sheet"
PPTX = f"{_OFFICE}.presentationml.presentation"

IMAGES, OFFICE_FILES = (PNG, JPEG, GIF, WEBP), (DOCX, XLSX, PPTX)
"""Those that a model API may take."""
NAMES = {PNG: "PNG", JPEG: "JPEG", GIF: "GIF", WEBP: "WebP", PDF: "PDF", WAV: "WAV", MP3: "MP3"}
NAMES |= {DOCX: "DOCX", XLSX: "XLSX", PPTX: "PPTX"}

_SIGNATURES = {
    PNG: rb"\x89PNG\r\n\x1a\n",
    JPEG: rb"\xff\xd8\xff",
    GIF: rb"GIF8[79]a",
    WEBP: rb"RIFF....WEBP",
    "image/heic": rb"....ftyphei[cx]",
    "image/avif": rb"....ftypavif",
    "image/tiff": rb"II\*\0|MM\0\*",
    PDF: rb"(?:\xef\xbb\xbf)?\s*%PDF-",
    WAV: rb"RIFF....WAVE",
    MP3: rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/mp4": rb"....ftypM4A ",
}
# Python's own table differs between versions and machines, and a request must not.
_BY_SUFFIX = {
    suffix: media_type
    for media_type, suffixes in {
        PNG: "png",
        JPEG: "jpg jpeg",
        GIF: "gif",
        WEBP: "webp",
        "image/heic": "heic heif",
        "image/avif": "avif",
        "image/tiff": "tif tiff",
        "image/bmp": "bmp",
        "image/svg+xml": "svg",
        PDF: "pdf",
        WAV: "wav",
        MP3: "mp3",
        "audio/flac": "flac",
        "audio/mp4": "m4a",
        "audio/aac": "aac",
        "audio/ogg": "ogg oga opus",
        "video/mp4": "mp4",
        "video/webm": "webm",
        "video/quicktime": "mov",
        DOCX: "docx",
        XLSX: "xlsx",
        PPTX: "pptx",
        "application/msword": "doc",
        "application/vnd.ms-excel": "xls",
        "application/zip": "zip",
        "application/json": "json",
        "application/xml": "xml",
        "application/yaml": "yaml yml",
        "message/rfc822": "eml",
        "text/plain": "txt log",
        "text/csv": "csv",
        "text/tab-separated-values": "tsv",
        "text/html": "html htm",
        "text/markdown": "md markdown",
    }.items()
    for suffix in suffixes.split()
}


def by_content(head: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.S)), None)


def by_name(name: str) -> str | None:
    return _BY_SUFFIX.get(name.rpartition(".")[2].lower())


def is_media(media_type: str) -> bool:
    """Whether a model would look at or listen to it, and not read it as text."""
    return media_type == PDF or media_type.startswith(("image/", "audio/", "video/"))
