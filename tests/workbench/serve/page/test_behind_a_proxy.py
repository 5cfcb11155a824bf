"""The service as a team reaches it: by name, through nginx with TLS, and with its token."""

import httpx
import pytest
from playwright.sync_api import expect
from support.proxy import NAME, tls_proxy
from support.service import RUNS, AsProcess

pytestmark = pytest.mark.browsers
TOKEN = "0123456789abcdef"


@pytest.fixture
def service(shop, start, tmp_path):
    shop.add_doubtful_cases()
    service = start(f"--allow-host={NAME}", kind=AsProcess, AIGATE_SERVE_TOKEN=TOKEN)
    with tls_proxy(tmp_path, service.url) as (service.proxy_port, service.trust):
        yield service


def test_a_person_signs_in_starts_a_run_and_decides(service, open_page):
    def sign_in(password):
        credentials = {"username": "anyone", "password": password}
        url = f"https://{NAME}:{service.proxy_port}/#candidate=good"
        return open_page(url, http_credentials=credentials, ignore_https_errors=True)

    expect(sign_in("not the token").get_by_role("heading")).to_have_text("Sign in to aigate")
    page = sign_in(TOKEN)
    expect(page.locator("#plan")).to_contain_text("Tests good")
    page.get_by_role("button", name="Start run").click()
    page.get_by_role("link", name="Review and decide").click()
    page.get_by_role("radio", name="Accept").check()
    page.get_by_label("Your name").fill("Ana")
    page.get_by_label("Reason").fill("Read both")
    page.get_by_role("button", name="Record decisions").click()

    expect(page.locator("#reviewed-run .outcome")).to_contain_text("The candidate may ship.")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open report").click()
    expect(opened.value.locator("body")).to_contain_text("Ana accepted tone-0: Read both")

    service.stop()  # the proxy then answers with a page of its own
    page.catch_up()
    expect(page.locator("#trouble")).to_contain_text("The service does not answer")


def test_a_pipeline_needs_the_token_and_the_services_name(service):
    def send(path, host=NAME, **headers):
        return httpx.Client(verify=service.trust).post(
            f"https://127.0.0.1:{service.proxy_port}{path}",
            json={"candidate": "good"},
            headers={"host": f"{host}:{service.proxy_port}", **headers},
            extensions={"sni_hostname": NAME},
        )

    signed = {"authorization": f"Bearer {TOKEN}"}
    for path in (RUNS, f"{RUNS}/any/review"):
        assert send(path).status_code == 401
        assert send(path, host="other.example", **signed).status_code == 403
        assert send(path, origin="https://other.example", **signed).status_code == 403

    accepted = send(RUNS, **signed)

    assert accepted.status_code == 202
    assert accepted.headers["location"] == f"{RUNS}/{accepted.json()['run_id']}"
