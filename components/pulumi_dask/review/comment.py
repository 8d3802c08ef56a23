"""The comment: what would be lost comes first."""

import json
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal

from pulumi_dask.review import changes, quota
from pulumi_dask.review.changes import Change
from pulumi_dask.review.events import SECRET, UNKNOWN, Preview, Step, dig
from pulumi_dask.review.markdown import block, clip, code, section, title
from pulumi_dask.review.sizes import Size, columns, show, sizes
from pulumi_dask_api.quantity import add

MAX_BYTES = 60_000
"""GitHub takes 65,536 characters."""
_MAX_FIELDS, _MAX_VALUE = 30, 160
_VERBS = {"create": "created", "update": "updated", "replace": "replaced", "delete": "deleted", "import": "imported"}
_UNEXPECTED = "no changes were expected"
_COLUMNS = ("cpu", "memory", "gpu")


def _values(change: Change) -> list[str]:
    """Long values are cut around their first difference."""
    old, new = (
        each if each in (SECRET, UNKNOWN) else json.dumps(each, ensure_ascii=False) for each in (change.old, change.new)
    )
    first = next((index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = max(0, first - 40) if max(len(old), len(new)) > _MAX_VALUE else 0
    return [clip("…" * bool(start) + each[start:], _MAX_VALUE) for each in (old, new)]


def _diff(found: list[Change]) -> str:
    lines = []
    for change in found[:_MAX_FIELDS]:
        path, present = clip(change.path, 120), (change.old is not None, change.new is not None)
        if change.is_file:
            lines.append(("! edited" if all(present) else "+ added" if present[1] else "- removed") + f" file {path}")
        else:
            lines += [f"{sign} {path}: {v}" for sign, v, has in zip("-+", _values(change), present, strict=True) if has]
    more = [f"# and {len(found) - _MAX_FIELDS} more fields"] if len(found) > _MAX_FIELDS else []
    return block(lines + more, "diff")


def _fields(changed: list[Step], listings: dict[str, dict[str, str]]) -> Iterator[str]:
    inherited = defaultdict(list)
    for step in changed:
        if step.is_dynamic and (found := changes.default_changes(step)):
            inherited[_diff(found)].append(step)
    for diff, steps in inherited.items():
        kept = sum(step.op == "update" for step in steps)
        effect = f" {kept} of them will not run again for it: it applies from their next run." if kept else ""
        yield f"**The team's defaults** change for {len(steps)} job{'s' * (len(steps) > 1)}.{effect}\n{diff}"
    for step in changed:
        if step.op != "delete" and (step.is_dask or step.kind == "ClusterQueue"):
            found = changes.own_changes(step, listings)
            if found or not changes.default_changes(step):
                how = " in place" * (step.op == "update")
                yield f"{title(step.urn)} is {_VERBS[step.op]}{how}." + (f"\n{_diff(found)}" if found else "")


def _resources(before: dict[str, Size | None], after: dict[str, Size | None]) -> list[str]:
    def row(label: str, old: tuple[Decimal, ...], new: tuple[Decimal, ...]) -> str:
        cells = [
            show(name, b) if a == b else f"{show(name, a)} → {show(name, b)} ({'+' * (b > a)}{show(name, b - a)})"
            for name, a, b in zip(_COLUMNS, old, new, strict=True)
        ]
        return f"| {' | '.join([label, *cells])} |"

    rows, olds, news = [], [], []
    for urn in sorted(before | after):
        label = title(urn).replace("|", "\\|")
        if any(side.get(urn, True) is None for side in (before, after)):
            rows.append(f"| {label} | not known yet | | |")
            continue
        old, new = (size.peak if (size := side.get(urn)) else {} for side in (before, after))
        olds.append(old)
        news.append(new)
        if columns(old) != columns(new):
            rows.append(row(label, columns(old), columns(new)))
    return [row("**Whole stack**", columns(add(olds)), columns(add(news))), *rows] if rows else []


def _prose(text: str) -> str:
    """A long text keeps both ends: a traceback has its cause last."""
    text = text if len(text) < 4000 else f"{text[:2000]}\n…\n{text[-2000:]}"
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 110, break_on_hyphens=False)]
    return block(clip(line, 120) for line in (lines if len(lines) <= 20 else [*lines[:10], "…", *lines[-9:]]))


def _policy(preview: Preview) -> list[str]:
    findings = sorted(set(preview.findings), key=lambda each: (not each.blocks, each.urn, each.rule, each.message))
    return [
        f"{title(each.urn)}: {code(each.rule)} {'**blocks the update**' if each.blocks else 'advises'}.\n"
        + _prose(each.message)
        for each in findings
    ]


def _headline(preview: Preview, changed: list[Step]) -> str:
    counts = Counter(step.op for step in changed)
    tally = ", ".join(
        f"{counts[op]} to {op}" for op in ("replace", "delete", "update", "create", "import") if counts[op]
    )
    if not preview.failed:
        policy = "No policy blocks it." if preview.checked else "No policy pack was run."
        return f"{tally or 'No changes'}. {policy}"
    if preview.errors and all(_UNEXPECTED in error for error in preview.errors) and not preview.blocked:
        return f"**The cluster differs from the stack file:** {tally or 'see `pulumi preview --refresh --diff`'}."
    rules = sorted({code(finding.rule) for finding in preview.findings if finding.blocks})
    verdict = f"**Policy blocks this update** ({', '.join(rules[:12])})." if rules else "**The preview failed.**"
    return f"{verdict} What follows may be incomplete." + (f" So far: {tally}." if tally else "")


def render(preview: Preview, queues: quota.Queues, *, notes: list[str]) -> str:
    """`notes` are Markdown, and join the warnings."""
    listings = changes.code_listings(preview)
    # A cluster's code shows as that cluster's files.
    steps = [s for s in preview.steps.values() if str(dig(s.new or s.old, "metadata", "name")) not in listings]
    changed = sorted(
        (s for s in steps if s.op != "same"), key=lambda s: (not changes.destruction(s), not s.is_dask, s.urn)
    )
    before, after = sizes(steps, after=False), sizes(steps, after=True)
    queues.apply(steps)
    warnings = sorted(quota.warnings([size for urn in sorted(after) if (size := after[urn])], queues))
    lost = [f"- {title(step.urn)} {what}." for step in changed if (what := changes.destruction(step))]
    others = [f"- {title(s.urn)} is {_VERBS[s.op]}." for s in changed if not (s.is_dask or changes.destruction(s))]
    errors = [
        error for error in dict.fromkeys(preview.errors) if error != "preview failed" and _UNEXPECTED not in error
    ]
    table = "Peak requests, with every job running and every autoscaler at its maximum.\n\n"
    table += "| | CPU | Memory | GPUs |\n|---|--:|--:|--:|\n"
    marker = re.sub(r"[^\w.-]|(?<=-)-", "_", preview.stack)[:100]
    first = [
        f"<!-- pulumi-dask review {marker} -->\n## Dask preview" + (f" of {code(preview.stack)}" if marker else ""),
        _headline(preview, changed),
        section("Destructive changes", lost, budget=18_000),
        section("Errors", [_prose(error) for error in errors], budget=8_000),
        section("Warnings", [f"- {each}" for each in (*notes, *warnings)], budget=6_000),
    ]
    last = [
        section("Resources", _resources(before, after), budget=5_000, lead=table),
        section("Policy findings", _policy(preview), budget=12_000, joint="\n\n"),
        section("Other resources", others, budget=3_000),
    ]
    room = MAX_BYTES - sum(len(part.encode()) + 2 for part in (*first, *last))
    fields = section("Changes", list(_fields(changed, listings)), budget=room, joint="\n\n")
    return "\n\n".join(filter(None, [*first, fields, *last])) + "\n"
