"""What the report says of the lock."""

from prespec_compiler.diagnostics import counted
from prespec_reports import wording
from prespec_reports.document import Block, Bullets, Paragraph, Section, table
from prespec_runtime.results.cautions import is_blind
from prespec_runtime.results.study import Registration, Results

_UNREGISTERED = (
    "This study is not registered. Nothing here shows that the plan, or the columns it calls frozen, "
    "existed before the outcomes."
)
EXPLORATORY = "Exploratory: this is not in the registered plan."


def standing(registration: Registration) -> str:
    if not registration.versions:
        return _UNREGISTERED
    first, *later = registration.versions
    out = f"This study was locked {'after' if first.outcomes_present else 'before'} its files held outcomes."
    codes = {caution.code for caution in registration.cautions or ()}
    if first.outcomes_present and codes and "outcomes_at_lock" not in codes:
        out = "This study's folder or history showed signs of its outcomes when it was locked."
    if later:
        late = sum(version.outcomes_present for version in later)
        out += f" It has {counted(len(later), 'amendment')}, {late or 'none'} made with outcomes present."
    if _discarded(registration):
        out += " An earlier lock was discarded."
    elif not registration.blind and not registration.versions[-1].outcomes_present:
        amended = f" It has {counted(len(later), 'amendment')}." if later else ""
        return f"The cautions show that this study is not blind, although its lock recorded no outcome.{amended}"
    if first.outcomes_present:
        return out
    return (
        f"{out} That rests on the authors' own machine, unless the lock's digest was published or timestamped in time."
    )


def answer(registration: Registration) -> tuple[str, str]:
    """Whether the study was registered before its outcomes: in full, and in a few words."""
    if not registration.versions:
        word, brief = "No.", "Not registered"
    elif registration.blind and registration.cautions:
        word, brief = "The plan was, but with cautions.", "Locked, with cautions"
    elif registration.blind:
        word, brief = "Yes, by its lock.", "Locked before the outcomes"
    elif _only_amended_late(registration):
        word, brief = "In part.", "Amended after the outcomes"
    else:
        word, brief = "No.", "Not registered before the outcomes"
    return f"{word} {standing(registration)}", brief


def _only_amended_late(registration: Registration) -> bool:
    first, *later = registration.versions
    others = [one for one in registration.cautions or () if one.code != "amended_after_outcomes"]
    is_late = any(version.outcomes_present for version in later)
    return is_late and not first.outcomes_present and not _discarded(registration) and is_blind(others)


def cautions(registration: Registration) -> list[str]:
    """Those that `standing` does not already state."""
    stated = "not_registered", "outcomes_at_lock", "amended_after_outcomes", "lock_discarded"
    return [caution.message for caution in registration.cautions or () if caution.code not in stated]


def _discarded(registration: Registration) -> bool:
    if registration.cautions is not None:
        return any(caution.code == "lock_discarded" for caution in registration.cautions)
    # Results from before there were cautions say it only in a sentence.
    return any(change.startswith("another lock") for version in registration.versions for change in version.changes)


def section(results: Results) -> list[Section]:
    registration = results.registration
    if not registration.versions:
        return []
    names = ["Registration", *(f"Amendment {number}" for number in range(1, len(registration.versions)))]
    rows = [
        [
            name,
            version.clock.replace("T", " "),
            "present" if version.outcomes_present else "absent",
            ", ".join(["signature"] * version.signed + ["timestamp"] * version.timestamped) or "none",
            (version.commit or "")[:12],
        ]
        for name, version in zip(names, registration.versions, strict=True)
    ]
    columns = [
        ("Entry", "t"),
        ("Local clock", "c"),
        ("Outcomes", "t"),
        ("Evidence", "t"),
        ("Commit", "c"),
    ]
    digests = [[name, version.digest] for name, version in zip(names, registration.versions, strict=True)]
    blocks: list[Block] = [
        table("The lock", "", columns, rows),
        table("The lock's digests", "", [("Entry", "t"), ("SHA-256", "c")], digests),
        Bullets(_what_it_proves(registration)),
    ]
    for name, version in zip(names[1:], registration.versions[1:], strict=True):
        when = "Outcomes were already present." if version.outcomes_present else "No outcome was present."
        blocks.append(
            Section(name, [Paragraph(f"{when} The authors' reason: {version.reason}"), Bullets(list(version.changes))])
        )
    return [Section("Registration", blocks + (_verdicts(results) if registration.status == "amended" else []))]


def _what_it_proves(registration: Registration) -> list[str]:
    out = [
        "The digest fixes the plan and the frozen values. If it was published, compare it with the public copy.",
        "The local clock and the commit prove nothing about when: the authors can set both.",
        "“Absent” means that the study's files held no outcome. It cannot show that nobody had seen one elsewhere.",
    ]
    if any(version.signed for version in registration.versions):
        out.append(
            "A signature shows whose key approved an entry, and not when. It counts only once prespec verify has "
            "checked it against signers whom the reader trusts."
        )
    if any(version.timestamped for version in registration.versions):
        out.append(
            "A timestamp shows that an entry existed by some time, and not that the outcomes did not, or that no other "
            "plan was stamped too. prespec verify gives that time, once it has checked it against the reader's roots."
        )
    return out


def _verdicts(results: Results) -> list[Block]:
    if _discarded(results.registration):
        return [
            Paragraph("The verdicts as registered cannot be shown, since an earlier lock was discarded.", "warning")
        ]
    if (before := results.registration.as_registered) is None:
        text = "The verdicts as registered cannot be shown: the registered data are not at hand, or that plan does not run."
        return [Paragraph(text, "warning")]
    rows = [
        [
            name,
            *(
                f"{side[name].verdict} ({side[name].claim.statement.text.partition(': ')[2]})"
                if name in side
                else "not made"
                for side in (before, results.claims)
            ),
        ]
        for name in before | results.claims
    ]
    columns = [("Claim", "c"), ("As registered", "t"), ("As amended", "t")]
    caption = (
        "The first plan on the first values that the lock recorded, beside the study as it now is. "
        "An outcome that was amended away before the first run was never recorded, and is taken from its file. "
        "prespec verify says whether it could compute these verdicts again."
    )
    return (
        [
            table(
                "Verdicts as registered and as amended",
                caption,
                columns,
                rows,
            )
        ]
        if rows
        else []
    )


def claim_note(registration: Registration, name: str, verdict: str) -> str:
    before = (registration.as_registered or {}).get(name)
    if name in registration.later_claims:
        return f" {EXPLORATORY}" + (f" The registered claim of this name was {before.verdict}." if before else "")
    return f" As registered, it was {before.verdict}." if before and before.verdict != verdict else ""


def withdrawn(results: Results) -> str:
    """What an amendment took off the first screen."""
    registration = results.registration
    if registration.as_registered is None:
        unknown = registration.status == "amended" and not registration.blind
        return "The verdicts as registered cannot be shown, and may differ from these." * unknown
    gone = [
        f"“{name}” ({one.verdict})" for name, one in registration.as_registered.items() if name not in results.claims
    ]
    return f"Registered, and then withdrawn: {wording.names(gone)}." * bool(gone)
