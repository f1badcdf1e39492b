"""aotc targets"""

from aotc.cli.display import print_table


def targets() -> None:
    """Lists the targets, and which of them this machine has."""
    from aotc.targets import catalog
    from aotc.targets.cards import installed_cards

    cards = installed_cards()
    (native,) = catalog.resolve("cpu")
    assert isinstance(native, catalog.Cpu)
    rows = [("target", "what", "here")]
    for name in catalog.NAMES:
        (target,) = catalog.resolve(name)
        if isinstance(target, catalog.Cpu):
            core = f"this processor ({target.vendor_tuning or target.arch})" if name == "cpu" else target.arch
            runs = target.arch == native.arch and target.features <= native.features
            rows.append((name, f"{core}, {8 * target.vector_bytes}-bit vectors", "yes" if runs else "no"))
        else:
            found = ", ".join(f"card {number}" for number, card in enumerate(cards) if card.target == name)
            rows.append((name, f"AMD GPU, up to {target.compute_units} compute units", found or "no"))
    print_table(rows)
    print()
    for number, card in enumerate(cards):
        advice = f"build with --target {card.target}" if card.target in catalog.NAMES else "not supported"
        print(f"Card {number} is a {card.target} with {card.compute_units} compute units: {advice}.")
    if not cards:
        print("No AMD card was found. Any target builds without its hardware, and --emulate runs a GPU's.")
