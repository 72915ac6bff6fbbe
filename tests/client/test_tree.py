import random

from patchgate.tree import FILE, Entry, Tree, digest_of


def test_a_listing_derived_from_another_is_the_one_written_afresh():
    chance = random.Random(0)
    tree = Tree({})
    for _ in range(500):
        paths = ["".join(chance.choices("a -/é\n😀\uffff", k=chance.randint(1, 2))) for _ in range(4)]
        entry = Entry(FILE, digest_of(chance.randbytes(4)), chance.randrange(2000))
        tree = tree.with_changes({path: chance.choice([entry, None]) for path in paths})
        if chance.random() < 0.6:
            assert tree.listing == Tree(tree.files).listing
