"""The certificate authorities that every request trusts."""

import os
import ssl
import sys

import httpx


def tls_context() -> ssl.SSLContext:
    """Those that the environment names, or else the public ones and the system's. Raises OSError.

    A company's proxy signs with an authority that only the system knows.
    """
    tls = httpx.create_ssl_context()
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return tls
    if sys.platform == "darwin":  # OpenSSL cannot read the keychain
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_default_certs()
    return tls
