"""aotc targets"""

from aotc.cli.display import print_table


def targets() -> None:
    """Lists the targets, and which of them this machine has."""
    from aotc.targets import cards, catalog
    from aotc.targets.gpus import target_for

    surveys = cards.survey()
    found = [(number, card) for survey in surveys for number, card in enumerate(survey.cards)]
    rows = [("target", "what", "here")]
    for target in (catalog.resolve(name)[0] for name in catalog.NAMES):
        if isinstance(target, catalog.Cpu):
            core = f"this processor ({target.vendor_tuning or target.arch})"
            what = f"{core if target.name == 'cpu' else target.arch}, {8 * target.vector_bytes}-bit vectors"
            rows.append((target.name, what, "yes" if catalog.runs_here(target) else "no"))
        else:
            products = [product for product, chip in catalog.PRODUCTS.items() if chip == target.name]
            kind = f"{target.vendor} {target.generation.name}"
            what = ", ".join([kind, f"{target.compute_units} compute units", *products[:2]])
            here = [f"card {number}" for number, card in found if target_for(card.target) == target.name]
            rows.append((target.name, what, ", ".join(here) or "no"))
    print_table(rows)
    print()
    for survey in surveys:
        for number, card in enumerate(survey.cards):
            best, name = target_for(card.target), f" ({card.name})" if card.name else ""
            advice = f"build with --target {best}" if best else "not supported"
            units = f"{card.compute_units} compute units"
            print(f"{survey.vendor} card {number} is a {card.target}{name} with {units}: {advice}.")
        if survey.problem:
            print(f"{survey.vendor}: {survey.problem}")
    if not found:
        print("No card was found. Any target builds without its hardware, and --emulate runs a GPU's.")
