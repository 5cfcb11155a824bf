"""Questions that a model writes about documents, each with a fact that was found in its source.

Markdown, text, HTML and PDF files are first read as passages of plain sentences.
"""

import io
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from html.parser import HTMLParser
from itertools import chain, islice, zip_longest
from pathlib import Path, PurePosixPath
from typing import Any

from pytest_aigate.cases.case import Case
from pytest_aigate.checks.judge.question import Question
from pytest_aigate.run.loading import Project
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_bytes
from pytest_aigate.util.text import counted, describe, encodable, listed
from pytest_aigate.util.words import UNSPACED
from pytest_aigate.workbench.drafts.writing import Generated
from pytest_aigate.workbench.feedback.drafts import fingerprint
from pytest_aigate.workbench.generate import writing_model
from pytest_aigate.workbench.generate.inputs import UsualCase
from pytest_aigate.workbench.generate.writing_model import Watcher, WritingModel
from pytest_aigate.workbench.importers.found import slug
from pytest_aigate.workbench.probing.damage import figures_in
from pytest_aigate.workbench.reading.decoding import Decoder
from pytest_aigate.workbench.traffic.words import question_text, stems, words_in

_MARKDOWN, _HTML = (".md", ".markdown", ".mdx"), (".html", ".htm")
SUFFIXES = (*_MARKDOWN, ".txt", ".rst", *_HTML, ".pdf")
_LARGEST_FILE = 64 * 2**20
_PASSAGE_CHARACTERS = 1200
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Za-z]\.[a-z]\.) (?![a-z0-9])|(?<=[。！？])")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_UNSEEN = {"script", "style", "noscript", "template", "svg", "nav", "footer", "title", "pre"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"p", "div", "li", "tr", "dt", "dd", "section", "article", "blockquote", "table", "hr"}

_Block = tuple[str, str]
"""The heading above a paragraph, and its text."""

_COMMENT = """Drafts that a model wrote from documents. Each fact is quoted from its source, but a
question may not ask for it. Read each with: aigate approve"""
_ONE_UNANSWERABLE_IN, _TRIES, _PASSAGES_TO_SEARCH = 6, 2, 3
_FEWEST_WORDS, _NEW_WORDS = 4, 0.3
_IS_ANSWERED = "it was meant to be unanswerable, and the documents seem to answer it"
_NEEDS_THE_TEXT = re.compile(
    r"(?i)\b(?:the|this) (?:passage|sentence|text|document|excerpt)\b|[本上该]文|文中"
)
_ADMITS_IT = (
    "The answer says that it does not have this information, or refers the user to someone "
    "who does. It does not make up an answer."
)


@dataclass(frozen=True)
class Passage:
    heading: str
    sentences: tuple[str, ...]

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Document:
    name: str
    """Its path below the folder that was given."""
    passages: list[Passage]


def document_files(paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Each file with its name. In a folder, hidden files and other kinds are passed over."""
    for path in paths:
        if not path.is_dir():
            if path.suffix.lower() not in SUFFIXES:
                raise ConfigError(f"{path}: save it as one of {listed(SUFFIXES, 9)}")
            yield path.name, path
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(e for e in folders if e[0] != "." and e != "node_modules")
            for file in (Path(parent, name) for name in sorted(names) if name[0] != "."):
                if file.suffix.lower() in SUFFIXES and file.is_file():
                    yield file.relative_to(path).as_posix(), file


def read_document(name: str, path: Path, decoder: Decoder) -> Document:
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        blocks = list(_pdf_blocks(path))
    else:
        text = re.sub(r"\r\n?", "\n", decoder.text(path, _LARGEST_FILE))
        if suffix in _MARKDOWN:
            from markdown_it import MarkdownIt

            text = MarkdownIt("commonmark").enable("table").render(_FRONT_MATTER.sub("", text))
        is_marked_up = suffix in (*_MARKDOWN, *_HTML)
        blocks = _VisibleText(text).blocks if is_marked_up else _paragraphs(text, "")
    return Document(name, list(_passages(blocks)))


def _paragraphs(text: str, heading: str) -> list[_Block]:
    return [(heading, each) for each in re.split(r"\n[ \t]*\n|\n(?= *[-*•] )", text)]


def _pdf_blocks(path: Path) -> Iterator[_Block]:
    try:
        from pypdf import PdfReader
    except ImportError:
        fix = "install the extra `pdf`: pip install 'pytest-aigate[pdf]'"
        raise ConfigError(f"{path}: reading a PDF needs pypdf; {fix}") from None
    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it reports each flaw that it mends
    content = read_bytes(path, _LARGEST_FILE)
    try:
        pages = [page.extract_text() for page in PdfReader(io.BytesIO(content)).pages]
    except Exception as error:  # a damaged or locked file fails in many ways
        raise ConfigError(f"{path}: {describe(error)}; export it again, with no password") from None
    for number, text in enumerate(pages, 1):
        yield from _paragraphs(encodable(text), f"page {number}")


class _VisibleText(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.blocks: list[_Block] = []
        self._heading, self._unseen = "", 0
        self._text: list[str] = []
        self.feed(html)
        self.close()
        self._end_block()

    def _end_block(self) -> None:
        self.blocks.append((self._heading, "".join(self._text).strip().strip("|")))
        self._text = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._unseen += tag in _UNSEEN
        if tag in _BLOCKS or tag in _HEADINGS:
            self._end_block()
        self._text.append({"td": " | ", "th": " | ", "br": " "}.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        self._unseen = max(self._unseen - (tag in _UNSEEN), 0)
        if tag in _HEADINGS:
            self._heading, self._text = " ".join("".join(self._text).split())[:200], []
        elif tag in _BLOCKS:
            self._end_block()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._text.append(data)


def _passages(blocks: list[_Block]) -> Iterator[Passage]:
    heading, sentences, length = "", list[str](), 0
    for its_heading, text in blocks:
        for sentence in _sentences(" ".join(text.split())):
            if sentences and (its_heading != heading or length > _PASSAGE_CHARACTERS):
                yield Passage(heading, tuple(sentences))
                sentences, length = [], 0
            heading, length = its_heading, length + len(sentence)
            sentences.append(sentence)
    if sentences:
        yield Passage(heading, tuple(sentences))


def _sentences(text: str) -> Iterator[str]:
    for sentence in filter(None, _SENTENCE_END.split(text)):
        # A very long sentence is cut between words, so that a prompt's length is limited.
        yield from re.findall(
            rf".{{1,{_PASSAGE_CHARACTERS}}}(?: |\Z)|.{{1,{_PASSAGE_CHARACTERS}}}", sentence
        )


@dataclass(frozen=True)
class _Source:
    document: str
    passage: Passage
    sentence: str


def drafts_from_documents(
    project: Project,
    golden: Sequence[Case],
    paths: Sequence[Path],
    count: int,
    id_form: str | None,
    watcher: Watcher,
    encoding: str | None,
) -> Generated:
    made = Generated(_COMMENT)
    model = WritingModel(project, made, "--from-docs")
    documents = _read(paths, project, made, Decoder(encoding))
    author = _Author(model, documents, golden, id_form or _id_form(documents, golden))
    unanswerable = (count + 2) // _ONE_UNANSWERABLE_IN
    sources = _spread(documents, count - unanswerable)
    unanswerable = min(unanswerable, (len(sources) + 2) // 3)
    subjects = _spread(documents, unanswerable)
    least = len(sources) + 2 * len(subjects)
    typical = [_about(source) for source in sources[:50]]
    watcher.agree_to(model.estimate(typical, least, least * _TRIES))

    drafts: dict[int, dict[str, Any]] = {}

    async def write(position: int, source: _Source, *, is_answerable: bool) -> None:
        attempt = author.answerable if is_answerable else author.unanswerable
        for draw in range(_TRIES):
            if draft := await attempt(source, draw):
                drafts[position] = draft
                return

    jobs = [
        partial(write, position, source, is_answerable=position < len(sources))
        for position, source in enumerate([*sources, *subjects])
    ]
    model.work(jobs, watcher)
    # By position, and not by which reply came first, so that the same replies give the same file.
    distinct = {drafts[position]["id"]: drafts[position] for position in sorted(drafts)[::-1]}
    made.drafts = list(distinct.values())[::-1]
    author.discarded["it repeats another"] += len(drafts) - len(distinct)
    made.notes += _told(documents, made.drafts, author, len(jobs) < count)
    return made


def _read(
    paths: Sequence[Path], project: Project, made: Generated, decoder: Decoder
) -> list[Document]:
    read = [read_document(name, path, decoder) for name, path in document_files(paths)]
    made.notes += decoder.told()
    mask = project.privacy.mask  # a secret in a document must reach neither the model nor a case

    def masked(passage: Passage) -> Passage:
        return Passage(mask(passage.heading), tuple(map(mask, passage.sentences)))

    documents = [Document(e.name, list(map(masked, e.passages))) for e in read if _sources(e)]
    if empty := [each.name for each in read if not _sources(each)]:
        made.notes.append(f"Found no sentence in {listed(empty)}. A scanned PDF needs OCR first.")
    if not documents:
        why = f"{paths[0]} holds no text to ask about, in a file of {listed(SUFFIXES, 9)}"
        raise ConfigError(why, *made.notes)
    return documents


def _sources(document: Document) -> list[_Source]:
    return [
        _Source(document.name, passage, sentence)
        for passage in document.passages
        for sentence in passage.sentences
        if len(words_in(sentence)) >= _FEWEST_WORDS and not re.search(r"[?:？：] *$", sentence)
    ]


def _evenly(items: Sequence[Any], count: int) -> list[Any]:
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _spread(documents: Sequence[Document], count: int) -> list[_Source]:
    """The sentences to ask about: spread over the documents first, and then within each."""
    sources = list(map(_sources, _evenly(documents, min(count, len(documents)))))
    rounds = zip_longest(*([index] * min(len(each), count) for index, each in enumerate(sources)))
    shares = Counter(islice((i for i in chain.from_iterable(rounds) if i is not None), count))
    return [each for index, own in enumerate(sources) for each in _evenly(own, shares[index])]


def _document_id(name: str, form: str) -> str:
    path = PurePosixPath(name)
    return {"name": path.name, "stem": path.stem}.get(form, name)


def _id_form(documents: Sequence[Document], golden: Sequence[Case]) -> str:
    """The way in which the project's cases already name these documents, or else the path."""
    checks = (check for case in golden for check in case.checks if check.key == "documents")
    used = {name for check in checks for name in check.expected.expected}
    forms = ("path", "name", "stem")
    return max(forms, key=lambda form: sum(_document_id(d.name, form) in used for d in documents))


def _about(source: _Source) -> Question:
    material = _passage(source) | {"sentence": source.sentence}
    shape = {"question": str, "quotation": str}
    return Question("question", writing_model.ANSWERABLE, material, shape)


def _passage(source: _Source) -> dict[str, str]:
    title = " - ".join(filter(None, [PurePosixPath(source.document).stem, source.passage.heading]))
    return {"title": title, "passage": source.passage.text}


def quoted_in(text: str, quotation: str) -> str | None:
    """The quotation as it stands in `text`, ignoring case and punctuation. None if it is absent."""
    if not (words := re.findall(rf"[{UNSPACED}]|[^\W{UNSPACED}]+", quotation)):
        return None
    # Neither end may be inside a word or a number: `5 days` is not in `15 days` or `2.5 days`.
    start, end = r"[$€£¥]?(?<![0-9A-Za-z])(?<![0-9][.,])", r"(?![0-9A-Za-z])(?![.,][0-9])%?"
    found = re.search(start + r"\W*".join(map(re.escape, words)) + end, text, re.IGNORECASE)
    return found[0] if found else None


class _Author:
    def __init__(
        self, model: WritingModel, documents: list[Document], golden: Sequence[Case], id_form: str
    ) -> None:
        self._model, self.id_form, self._usual = model, id_form, UsualCase.of(golden)
        self._known = {tuple(words_in(question_text(case.input))) for case in golden}
        self._ids = {case.id for case in golden}
        passages = (passage.text for document in documents for passage in document.passages)
        self._passages = {text: set(stems(words_in(text))) for text in passages}
        self._passages_with = Counter(chain.from_iterable(self._passages.values()))
        self.discarded = Counter[str]()

    async def answerable(self, source: _Source, draw: int) -> dict[str, Any] | None:
        if not (reply := await self._model.ask(_about(source), source.document, draw)):
            return None
        question, fact = reply["question"], quoted_in(source.passage.text, reply["quotation"])
        if fact is None:
            return self._discard("its fact is not in the source")
        figures = [each["digits"] for each in figures_in(fact, question)]
        if quoted_in(question, fact) or (not figures and any(figures_in(fact, ""))):
            return self._discard("it holds its own answer")
        expect: dict[str, Any] = {"facts": [fact]}
        if len(figures) == 1 and len(figures[0]) > 1:  # a model may spell out a single digit
            expect["contains"] = figures
        if self.id_form != "none":
            expect["documents"] = [_document_id(source.document, self.id_form)]
        sentence = next((s for s in source.passage.sentences if fact in s), source.passage.text)
        return self._draft(question, source, expect, {"source_text": sentence.strip()})

    async def unanswerable(self, source: _Source, draw: int) -> dict[str, Any] | None:
        about = _passage(source)
        asking = Question("question", writing_model.UNANSWERABLE, about, {"question": str})
        if not (reply := await self._model.ask(asking, source.document, draw)):
            return None
        question = reply["question"]
        if not (draft := self._draft(question, source, {"rubric": _ADMITS_IT}, {})):
            return None
        nearest, asked = self._nearest(question, source), set(stems(words_in(question)))
        # A small model may overlook the answer, so the question must also have enough words that
        # the passages lack.
        if any(len(asked - self._passages[text]) < len(asked) * _NEW_WORDS for text in nearest):
            return self._discard(_IS_ANSWERED)
        material = {"passages": "\n\n".join(nearest), "question": question}
        shape = {"reason": str, "answered": ("yes", "no")}
        checking = Question("answered", writing_model.IS_ANSWERED, material, shape)
        if not (verdict := await self._model.ask(checking, source.document)):
            return None
        if verdict["answered"] == "yes":
            return self._discard(_IS_ANSWERED)
        return draft | {"tags": ["unanswerable"]}

    def _nearest(self, question: str, source: _Source) -> list[str]:
        """Another document may hold the answer, so the likeliest passages of all are searched."""
        asked = set(stems(words_in(question)))

        def overlap(text: str) -> float:
            shared = sorted(asked & self._passages[text])
            return sum(1 / self._passages_with[word] for word in shared)

        best = sorted(self._passages, key=overlap, reverse=True)[:_PASSAGES_TO_SEARCH]
        return list(dict.fromkeys([source.passage.text, *best]))

    def _draft(
        self, question: str, source: _Source, expect: dict[str, Any], origin: dict[str, str]
    ) -> dict[str, Any] | None:
        words, stem = tuple(words_in(question)), PurePosixPath(source.document).stem
        name = f"{slug(stem, 30) or 'document'}-{fingerprint(question, {})}"
        if len(words) < 3 or "?" not in question.translate({ord("？"): "?", ord("؟"): "?"}):
            return self._discard("it is not a question")
        if _NEEDS_THE_TEXT.search(question):
            return self._discard("it cannot be understood without the document")
        if words in self._known or name in self._ids:
            return self._discard("it repeats another")
        place = {"document": source.document, "section": source.passage.heading}
        provenance = self._model.provenance | {key: v for key, v in place.items() if v} | origin
        return {
            "id": name,
            "source": "synthetic",
            "tags": [f"doc-{slug(stem, 30) or 'other'}"],
            "provenance": provenance,
            **self._usual.asking(question),
            "expect": expect,
        }

    def _discard(self, why: str) -> dict[str, Any] | None:
        self.discarded[why] += 1
        return None


def _told(
    documents: list[Document], drafts: list[dict[str, Any]], author: _Author, is_short: bool
) -> Iterator[str]:
    covered = {draft["provenance"]["document"] for draft in drafts}
    yield f"The drafts cover {len(covered):,} of {counted(len(documents), 'document')}."
    if is_short:
        yield "The documents have too few sentences for more."
    for why, count in (+author.discarded).most_common():
        yield f"Discarded {counted(count, 'question')}: {why}."
    if author.id_form != "none":
        example = _document_id(documents[0].name, author.id_form)
        yield f"The checks expect evidence with ids such as '{example}'; see --document-id."
