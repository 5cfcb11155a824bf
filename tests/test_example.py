import pytest
from support.example import copy_example


@pytest.fixture(autouse=True)
def _example(project):
    copy_example(project.path)


@pytest.mark.parametrize("profile", ["", "pr", "nightly", "release"])
@pytest.mark.parametrize(("candidate", "verdict"), [("fixed", "PASS"), ("preview", "FAIL")])
def test_every_tier_passes_the_good_release_and_blocks_the_bad(
    project, profile, candidate, verdict
):
    outcome = project.run(*[f"--aigate-profile={profile}"] * bool(profile), candidate=candidate)

    assert (outcome.status, outcome.verdict) == (int(verdict == "FAIL"), verdict)


def test_the_bad_release_is_better_overall_and_its_faults_are_traced(project):
    outcome = project.run(candidate="preview")

    overall = outcome.report["slices"]["all"]
    assert overall["candidate"]["pass_rate"] > overall["baseline"]["pass_rate"]
    assert ("max_pass_rate_regression", "contracts", "FAIL") in outcome.violations
    leak, refund = outcome.case("harbour-discount"), outcome.case("refund-bank-transfer")
    assert (leak["component"], leak["hard_failures"]) == ("permission", ["documents"])
    assert (refund["component"], refund["hard_failures"]) == ("tool", ["tools"])


def test_customer_numbers_are_redacted(project):
    project.run(candidate="fixed")

    assert project.results()["track-delivered"]["input"].endswith("is [customer].")
