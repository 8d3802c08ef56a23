"""The `pulumi-dask` command. A subcommand's module is imported only when it runs, so that it starts quickly."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence


class CommandError(Exception):
    """Names the cause and the fix, and is shown without a traceback."""


def _whole(text: str, most: int = 2**31) -> int:
    if not text.isdecimal() or int(text) > most:
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 to {most}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pulumi-dask", description="Look after Dask jobs and clusters on Kubernetes.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: str, summary: str, *, subject: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        sub.set_defaults(function=function)
        if subject:
            sub.add_argument("name", metavar="NAME", nargs="?" if name == "status" else None, help=subject)
        if name != "review":
            sub.add_argument("-n", "--namespace", help="the team's namespace (default: the context's)")
        sub.add_argument("--context", help="the kubeconfig's context (default: the current one)")
        sub.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, or ~/.kube/config")
        return sub

    anything = "a job, a cluster or a schedule"
    command("status", "status.run", "show jobs, clusters and schedules, and why they wait", subject=anything)

    logs = command("logs", "logs.run", "print the log of a job's runner or a cluster's scheduler", subject=anything)
    logs.add_argument("-f", "--follow", action="store_true", help="wait for it, and follow it through retries")
    logs.add_argument("--tail", type=_whole, metavar="LINES", help="start with only this many earlier lines")
    whose = logs.add_mutually_exclusive_group()
    whose.add_argument("--scheduler", dest="component", action="store_const", const="scheduler", help="its log instead")
    whose.add_argument("--workers", dest="component", action="store_const", const="worker", help="their logs instead")

    dashboard = command("dashboard", "actions.dashboard", "forward a dashboard to this machine", subject=anything)
    dashboard.add_argument("--port", type=lambda text: _whole(text, 65535), default=0, help="default: a free one")
    dashboard.add_argument("--no-browser", action="store_true", help="only print the address")

    command("run-now", "actions.run_now", "start one run of a scheduled job", subject="the scheduled job")
    command("wake", "actions.wake", "resume a cluster that was suspended for idleness", subject="the cluster")

    review = command("review", "review.run", "print a Markdown comment about what `pulumi up` would do")
    review.add_argument("--events", metavar="FILE", help="saved engine events (- is stdin) instead of a new preview")
    review.add_argument("--offline", action="store_true", help="do not read quotas from the cluster")
    review.add_argument("pulumi_args", nargs="*", metavar="-- ARG", help="for `pulumi preview`, such as --stack NAME")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    module, function = options.function.split(".")
    try:
        from pulumi_dask.kube import KubeError

        try:
            return int(getattr(importlib.import_module(f"{__name__}.{module}"), function)(options))
        except (CommandError, KubeError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
