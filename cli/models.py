import argparse
from pathlib import Path

from sightd.cli.arguments import MODEL_HELP, Commands, add_command, bounded, size
from sightd.cli.printing import print_line
from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.messages import to_json

_ACCURACY_TITLES = {"person_ap": "PEOPLE", "vehicle_ap": "VEHICLES", "animal_ap": "ANIMALS", "map": "ALL"}


def register(commands: Commands) -> None:
    group = commands.add_parser("models", help="list, download, inspect, convert and quantize models")
    actions = group.add_subparsers(required=True, metavar="ACTION")
    add_command(actions, "list", "list the catalogue", list_models)

    parser = add_command(actions, "pull", "download catalogue models into the cache", pull)
    parser.add_argument("names", nargs="+", metavar="NAME")

    parser = add_command(actions, "inspect", "show a model's size, outputs and backends, and draft its card", inspect)
    parser.add_argument("model", nargs="?", default="starter", help=MODEL_HELP)
    parser.add_argument("--size", type=size, help="the network's input, as WIDTHxHEIGHT")
    parser.add_argument("--card", action="store_true", help="print only the draft card, to be saved as a .yaml")

    parser = add_command(actions, "convert", "write a darknet or ncnn model as an ncnn pair", convert)
    parser.add_argument("graph", type=Path, help="a .cfg or .param")
    parser.add_argument("weights", type=Path, help="its .weights or .bin")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--like", type=Path, metavar="PARAM", help="write the .bin for this graph of the same network")
    parser.add_argument("--fp16", action="store_true", help="store the weights at half the size")

    parser = add_command(actions, "quantize", "write a faster int8 version of a model", quantize)
    parser.add_argument("model", help=MODEL_HELP.replace(" (the default)", ""))
    parser.add_argument(
        "--calibration", type=Path, required=True, metavar="FOLDER_OR_VIDEO", help="pictures like those it will see"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder of the new model")
    parser.add_argument("--threads", type=bounded(int, 1, limits.MAX_THREADS), help="default: one for each big core")


def list_models(arguments: argparse.Namespace) -> int:
    from sightd.models.catalogue.listing import list_all

    if not arguments.json:
        accuracy = "".join(f"{title:>9}" for title in _ACCURACY_TITLES.values())
        print(f"{'NAME':21}{'INPUT':9}{'SIZE':>8}{'GFLOP':>7}{accuracy}  {'LICENCE':33}FILES")
    for row in list_all():
        if arguments.json:
            print(to_json(row))
            continue
        cost = f"{'x'.join(map(str, row['size'])):9}{row['bytes'] / 1e6:5.1f} MB{row['gigaflop']:7.2f}"
        accuracy = "".join(("-" if row[key] is None else f"{row[key]:.2f}").rjust(9) for key in _ACCURACY_TITLES)
        if not row["measured"]:
            accuracy = f"not measured ({row['makers_map']:.2f}*)".rjust(len(accuracy))
        print_line(f"{row['name']:21}{cost}{accuracy}  {row['licence']:33}{row['folder'] or 'not pulled'}")
    if not arguments.json:
        print("\nAP@0.5, measured on 128 COCO pictures. * The maker's mAP@0.5:0.95, a stricter figure.")
    return 0


def pull(arguments: argparse.Namespace) -> int:
    from sightd.models.cards.resolve import STARTER, resolve_card
    from sightd.models.catalogue.cache import pull as pull_entry
    from sightd.models.catalogue.entries import find_entry

    for entry in [None if name == STARTER else find_entry(name) for name in arguments.names]:
        files = pull_entry(entry) if entry else resolve_card(STARTER).files
        assert files is not None
        _print_pair(*files, arguments.json)
    return 0


def inspect(arguments: argparse.Namespace) -> int:
    from sightd.models.tools.inspection import describe

    facts = describe(arguments.model, arguments.size)
    if arguments.card:
        if facts["card"] is None:
            raise ModelError(facts["card_problem"])
        print(to_json({"card": facts["card"]}) if arguments.json else facts["card"].rstrip())
        return 0
    if arguments.json:
        print(to_json(facts))
        return 0
    others = "or any other" if max(facts["size_step"]) == 1 else "in steps of {}x{}".format(*facts["size_step"])
    running = [name for name, reasons in facts["backends"].items() if not reasons]
    refusing = [f"not {name}: {'; '.join(reasons)}" for name, reasons in facts["backends"].items() if reasons]
    rows = {
        "graph": facts["graph"],
        "weights": facts["weights"] or "none here",
        "input": "{}x{}, {}".format(*facts["size"], "and no other" if facts["fixed_size"] else others),
        "parameters": f"{facts['parameters']:,}",
        "operations": f"{facts['operations'] / 1e9:.2f} GFLOP a frame",
        "layers": ", ".join(f"{count} {kind}" for kind, count in facts["layers"].items()),
        "outputs": ", ".join(f"{name} {shape}" for name, shape in facts["outputs"].items()),
    }
    card = facts["card"] or f"none: {facts['card_problem']}"
    blocks = {"backends": [", ".join(running) or "none", *refusing], "card": card.splitlines()}
    for title, lines in ({title: [text] for title, text in rows.items()} | blocks).items():
        for number, line in enumerate(lines):
            print_line(f"{'' if number else title:12}{line}")
    return 0


def convert(arguments: argparse.Namespace) -> int:
    from sightd.models.cards.card import ModelFiles
    from sightd.models.tools.convert import convert as convert_files

    source = ModelFiles(arguments.graph, arguments.weights)
    _print_pair(*convert_files(source, arguments.output, like=arguments.like, fp16=arguments.fp16), arguments.json)
    return 0


def quantize(arguments: argparse.Namespace) -> int:
    from sightd.models.tools.quantize import quantize as quantize_model

    report = quantize_model(arguments.model, arguments.calibration, arguments.output, arguments.threads)
    if arguments.json:
        print(to_json(report))
        return 0
    agreement = f"{report['agreement']:.1%} of {report['results']} results" if report["results"] else "nothing found"
    scores = "" if report["score_difference"] is None else f"; scores differ by {report['score_difference']:.3f}"
    rows = {
        "model": report["model"],
        "layers": f"{report['layers'] - len(report['float_layers'])} of {report['layers']} in int8",
        "agreement": f"{agreement} in {report['compared_pictures']} picture(s){scores}",
        "speed": "{speedup:.2f} times the original's: {int8_ms:.1f} ms against {float_ms:.1f} on {backend}".format(
            **report
        ),
    }
    for title, text in rows.items():
        print_line(f"{title:12}{text}")
    return 0


def _print_pair(graph: Path, weights: Path, as_json: bool) -> None:
    names = dict.fromkeys(map(str, (graph, weights)))
    print(to_json({"graph": str(graph), "weights": str(weights)}) if as_json else "\n".join(names))
