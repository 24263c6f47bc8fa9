"""A change to a shared object lasts as long as any export needs it, and no longer."""

from popgen.trace.patches import Patches, replaced


class Base:
    inherited = "base"


class Holder(Base):
    own = "original"


def patch(name):
    return replaced({(Holder, name): f"patched {getattr(Holder, name)}"})


def test_a_patch_is_applied_once_and_undone_by_its_last_holder():
    with Patches() as first:
        with Patches() as second:
            for patches in (second, first, first):
                patches.hold(patch, "own")
            second.hold(patch, "inherited")
            assert (Holder.own, Holder.inherited) == ("patched original", "patched base")
        assert Holder.own == "patched original" and "inherited" not in vars(Holder)
    assert Holder.own == "original"


def test_an_export_can_keep_the_patches_of_another():
    with Patches() as later:
        with Patches() as earlier:
            earlier.hold(patch, "own")
            later.hold_applied(patch)
        assert Holder.own == "patched original"
    assert Holder.own == "original"
