"""Works out which files and cases differ from the revision that is the baseline."""

from pathlib import Path

from pytest_aigate.records.changes import Changes
from pytest_aigate.releases.git.earlier_settings import can_run_at_a_revision, part, with_profile
from pytest_aigate.releases.git.release import GitRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.run.base import LoadedBase, load_base
from pytest_aigate.run.loading import Project
from pytest_aigate.run.watch import Watch
from pytest_aigate.util.models import as_list

_NOT_IN_THE_FILE = ("baseline", "candidate", "concurrency")
"""Command-line options may set these keys although gate.toml does not. That is no change."""


def changes_against(
    project: Project,
    baseline: NamedRelease,
    candidate: NamedRelease | None,
    base: LoadedBase | None,
    report_dir: Path,
) -> tuple[Changes, str | None]:
    """What differs from `baseline`, a git release. `candidate` is None if a fixture gives it.

    The second value is set when no watched file differs but the cases must run all the same. It
    says why.
    """
    git = baseline.release
    assert isinstance(git, GitRelease)
    with git.named_in_errors():
        revision = git.find_revision()
        is_the_base = base and base.revision.commit == revision.commit
        own = base if base and is_the_base else load_base(project, "", revision, report_dir)
    changes = own.changes.model_copy(update={"baseline": baseline.name})
    changes.acceptances = own.record.acceptances if own.record else []
    if not project.settings.run.watch:
        return changes, None
    if candidate is None or not can_run_at_a_revision(candidate.release):
        return changes, "a fixture gives the candidate"
    remote = {project.golden_set.homes[name] for name in project.golden_set.remote}
    files = {case.path for case in project.golden} - remote
    sent = {file.path for case in project.golden if case.active for file in case.files}
    watch = Watch(project.settings, revision, git, candidate, report_dir)
    if watched := watch.changed(own.differing, files, sent):
        watched.sort(key=lambda path: path not in own.differing)  # what git ignores comes last
        changes.name_files(dict.fromkeys([*watched, *own.differing]))
        return changes, None
    why_not = _what_cannot_be_compared(project, git)
    records = [each.record for each in (own, base) if each]
    is_edited = any(not record or record.is_edited or record.unusable for record in records)
    changes.nothing_watched = not (why_not or is_edited)
    return changes, why_not


def _what_cannot_be_compared(project: Project, git: GitRelease) -> str | None:
    settings, golden = project.settings, project.golden_set
    if golden.unavailable or not project.cases:
        return "the cases cannot be loaded"
    if git.find_revision().is_under_test():
        return "the baseline is the commit that CI is testing"
    if golden.remote and not project.lock_file.exists():
        return "a dataset comes from a url, and no lock shows that it is unchanged"
    if git.own_keys.keys() - {"install"}:
        return "the baseline has a `python` or an `env` of its own"
    written = settings.source.expand(part(with_profile(settings.source, settings.profile), "run"))
    for key in settings.overridden:
        is_new = key not in written and key not in _NOT_IN_THE_FILE
        differs = key in written and as_list(written[key]) != as_list(getattr(settings.run, key))
        if is_new or (differs and key not in ("baseline", "concurrency")):
            return f"an option replaces `{key}` of {settings.source.path.name}"
    return None
