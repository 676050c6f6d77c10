"""The coordinator's side of a masked sum."""

from collections.abc import Collection, Mapping

from thyrofed.masking.encoding import Words
from thyrofed.masking.masks import agree, apply_mask, mask_key, threshold
from thyrofed.masking.party import PublicKeys
from thyrofed.masking.sharing import combine


def unmask(
    total: Words,
    members: Collection[str],
    keys: Mapping[str, PublicKeys],
    survivors: Collection[str],
    revealed: Mapping[str, Mapping[str, str]],
) -> None:
    """Take the masks that did not cancel out of the survivors' total, in place.

    `keys` are those of the sites that shared their seeds; `revealed` has, by holder, each one's share.
    """
    position = {name: number for number, name in enumerate(sorted(members), 1)}
    holders = list(revealed)[: threshold(len(members))]
    for owner in keys:
        seed = combine({position[name]: bytes.fromhex(revealed[name][owner]) for name in holders})
        if owner in survivors:
            apply_mask(total, seed, subtract=True)
            continue
        key = mask_key(seed)
        for name in survivors:
            apply_mask(total, agree(key, keys[name].masking), subtract=name < owner)
