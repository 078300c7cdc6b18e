"""Prints the jobs' records as a Markdown table."""

from benchmarks.verdicts import Record

COLUMNS = ["job", "scenescore", "peer", "its cost", "speed-up", "answers", "target"]


def markdown(records: list[Record]) -> str:
    rows = [COLUMNS, ["---"] * len(COLUMNS), *(row for record in records for row in rows_of(record))]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def rows_of(record: Record) -> list[list[str]]:
    if "seconds" not in record:
        return [[record["title"], "**failed**" if "failed" in record else "skipped", *[""] * 5]]
    if not record["peers"]:
        return [[record["title"], cost(record), *[""] * 4, outcomes(record["targets"])]]
    rows = []
    for peer in record["peers"]:
        ours, targets = (["", ""], {}) if rows else ([record["title"], cost(record)], record["targets"])
        answers = "" if peer["differences"] is None else "**differ**" if peer["differences"] else "agree"
        verdict = [f"{peer['speedup']:.2f}×", answers, outcomes(peer["targets"] | targets)]
        rows.append([*ours, peer["label"], cost(peer), *verdict])
    return rows


def cost(record: Record) -> str:
    seconds = record["seconds"]
    parts = [f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"]
    parts.append(f"{record['megabytes']:.0f} MB")
    if "requests" in record:
        parts.append(f"{record['requests']} requests for {record['megabytes_sent']:.1f} MB")
    return ", ".join(parts)


def outcomes(targets: dict[str, bool]) -> str:
    return "; ".join(f"{target} {'met' if met else '**missed**'}" for target, met in targets.items())
