import argparse
from typing import Any

from sightd.cli.arguments import MODEL_HELP, Commands, add_command, add_engine_arguments, bounded, engine_options, size
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "bench", "time a model's network on this machine", bench)
    parser.add_argument(
        "model", nargs="?", default="starter", help=f"{MODEL_HELP}; weights that are not here are seeded"
    )
    parser.add_argument("--size", type=size, help="the network's input, as WIDTHxHEIGHT")
    parser.add_argument("--runs", type=bounded(int, 1, 100_000), default=10, help="timed frames (default: 10)")
    parser.add_argument(
        "--layers", action="store_true", help="also show each layer's kernel, time and share of the peak"
    )
    add_engine_arguments(parser)


def bench(arguments: argparse.Namespace) -> int:
    from sightd.models.tools.bench import time_network
    from sightd.models.tools.inspection import open_model

    options = engine_options(arguments)
    model = open_model(arguments.model, arguments.size)
    result = time_network(model, arguments.backend, options, arguments.runs, layers=arguments.layers)
    if arguments.json:
        print(to_json(result))
        return 0
    if arguments.layers:
        _print_layers(result["layers"])
    width, height = result["size"]
    hardware = result.get("device") or f"{result['threads']} thread(s)"
    print_line(f"{arguments.model} at {width}x{height} on {result['backend']}, {hardware}")
    print("  frame  {median_ms:.1f} ms, the median of {runs} ({min_ms:.1f} to {max_ms:.1f})".format_map(result))
    print(f"  rate   {1000 / result['median_ms']:.1f} frames a second")
    print(f"  values {result['precision']}")
    if "device" in result:
        print(f"  memory {result['device_bytes'] / 1e6:.1f} MB on the device")
    print(f"  load   {result['load_ms']:.0f} ms{', with seeded weights' if result['seeded'] else ''}")
    return 0


def _print_layers(rows: list[dict[str, Any]]) -> None:
    widths = {key: max((len(row[key]) for row in rows), default=0) for key in ("layer", "kernel", "shape")}
    for row in rows:
        share = f"{row['peak_share']:5.0%} of peak" if row["peak_share"] else ""
        print_line(
            f"{'  '.join(row[key].ljust(width) for key, width in widths.items())} {row['ms']:8.2f} ms {share}".rstrip()
        )
    print(f"a frame reads {sum(row['weight_bytes'] for row in rows) / 1e6:.1f} MB of weights\n")
