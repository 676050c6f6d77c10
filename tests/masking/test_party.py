import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from thyrofed.identity import public_identity
from thyrofed.masking.encoding import encode_statistics
from thyrofed.masking.masks import agree, apply_mask, mask_key, threshold
from thyrofed.masking.party import MaskingError, Party
from thyrofed.masking.sharing import combine
from thyrofed.masking.unmask import unmask


def parties_of(count, step="step"):
    keys = {f"site{number}": Ed25519PrivateKey.generate() for number in range(count)}
    members = {name: public_identity(key) for name, key in keys.items()}
    return {name: Party(name, key, members, step) for name, key in keys.items()}


def masked_by(parties, words, advertised=None, sharing=None):
    keys = {name: parties[name].keys for name in advertised or parties}
    sealed = {name: parties[name].share(keys) for name in sharing or parties}
    masked = {name: [part.copy() for part in words[name]] for name in words}
    for name in masked:
        parties[name].mask(masked[name], {other: sealed[other][name] for other in sealed if other != name})
    return masked


def is_uniform(words):
    return chisquare(np.bincount(words.view(np.uint8), minlength=256)).pvalue > 1e-9


@given(
    st.data(), st.integers(2, 7), st.sampled_from([np.uint16, np.uint32, np.uint64]), st.integers(0, 70_000)
)
def test_the_total_is_the_survivors_plain_sum_whoever_drops_out_in_whichever_phase(data, count, dtype, size):
    parties = parties_of(count)
    order = data.draw(st.permutations(list(parties)))
    left = data.draw(st.lists(st.integers(threshold(count), count), min_size=4, max_size=4))
    advertised, sharing, survivors, revealing = (order[:n] for n in sorted(left, reverse=True))
    rng = np.random.default_rng(size)
    words = {
        name: [
            rng.integers(np.iinfo(dtype).max, size=size, dtype=dtype),
            rng.integers(9, size=(2, 3), dtype="u8"),
        ]
        for name in survivors
    }

    def added(contributions):
        return [np.sum(parts, axis=0, dtype=parts[0].dtype) for parts in zip(*contributions, strict=True)]

    total = added(masked_by(parties, words, advertised, sharing).values())
    revealed = {name: parties[name].reveal(survivors) for name in revealing}
    unmask(total, parties, {name: parties[name].keys for name in sharing}, survivors, revealed)
    for found, expected in zip(total, added(words.values()), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_one_sites_reply_is_uniform_even_without_its_self_mask_and_differs_each_time():
    zeros = {f"site{number}": [np.zeros(200_000, np.uint16)] for number in range(3)}
    parties = parties_of(3)
    masked, again = masked_by(parties, zeros), masked_by(parties_of(3), zeros)
    assert not is_uniform(zeros["site0"][0])
    assert is_uniform(masked["site0"][0])
    assert is_uniform(masked["site0"][0] - again["site0"][0])
    shares = [(n + 1, bytes.fromhex(parties[f"site{n}"].reveal(list(parties))["site0"])) for n in range(2)]
    apply_mask(masked["site0"], combine(dict(shares)), subtract=True)
    assert is_uniform(masked["site0"][0])


def test_a_late_reply_from_a_site_that_was_declared_gone_stays_unreadable():
    parties = parties_of(3)
    late = masked_by(parties, {name: [np.zeros(100_000, np.uint16)] for name in parties})["site2"]
    survivors = ["site0", "site1"]
    shares = [
        (n + 1, bytes.fromhex(parties[name].reveal(survivors)["site2"])) for n, name in enumerate(survivors)
    ]
    key = mask_key(combine(dict(shares)))
    assert key.public_key().public_bytes_raw().hex() == parties["site2"].keys.masking
    for name in survivors:
        apply_mask(late, agree(key, parties[name].keys.masking))
    assert is_uniform(late[0])
    with pytest.raises(MaskingError, match="out of order"):
        parties["site0"].reveal(list(parties))


@pytest.mark.parametrize(("count", "survivors"), [(2, 1), (3, 1), (4, 2), (5, 2)])
def test_nothing_is_unmasked_for_one_site_or_a_minority(count, survivors):
    parties = parties_of(count)
    masked_by(parties, {"site0": [np.zeros(1, np.uint64)]})
    with pytest.raises(MaskingError, match="too few"):
        parties["site0"].reveal(list(parties)[:survivors])


def test_keys_that_the_coordinator_swapped_are_refused():
    parties, impostors = parties_of(3), parties_of(3)
    keys = {name: party.keys for name, party in parties.items()} | {"site1": impostors["site1"].keys}
    with pytest.raises(MaskingError, match="signature"):
        parties["site0"].share(keys)


def test_a_share_that_was_sealed_for_another_site_is_refused():
    parties = parties_of(3)
    keys = {name: party.keys for name, party in parties.items()}
    sealed = {name: party.share(keys) for name, party in parties.items()}
    with pytest.raises(MaskingError, match="altered"):
        parties["site0"].mask([np.zeros(1, np.uint64)], {"site1": sealed["site1"]["site2"]})


def test_masks_are_applied_once():
    parties = parties_of(2)
    masked_by(parties, {"site0": [np.zeros(1, np.uint64)]})
    with pytest.raises(MaskingError, match="out of order"):
        parties["site0"].mask([np.ones(1, np.uint64)], {})


@pytest.mark.parametrize(
    "values", [np.zeros((300, 200)).T, np.zeros((300, 400))[:, ::2], np.zeros((30, 40, 50)).swapaxes(0, 1)]
)
def test_an_answer_is_masked_however_it_lies_in_memory(values):
    words = [encode_statistics(values, 2)]
    apply_mask(words, bytes(16))
    assert words[0].shape == values.shape
    assert is_uniform(words[0].ravel())


def test_words_that_cannot_be_masked_in_place_are_refused():
    with pytest.raises(ValueError, match="copy"):
        apply_mask([np.zeros((3, 2), np.uint64).T], bytes(16))
