"""purelin-mpi on svmlight text and on absorbed columns."""

from test_mpi import compare_with_serial, fit, make_lines, mpirun  # noqa: F401 (fixtures)


def test_ranks_share_the_indices_of_svmlight_text(compare_with_serial, write):  # noqa: F811
    """Only the last rank's rows have index 4."""
    lines = [f'{i % 7} qid:1 1:{i % 5} {2 + i % 2 + i // 2900}:{i % 3} # "\n' for i in range(3000)]
    write("data", "".join(lines))
    assert "(and 2999 more like it)" in compare_with_serial(3, "data")


def test_ranks_merge_their_absorbed_levels(compare_with_serial, write):  # noqa: F811
    write("data", "y,x,g\n" + "".join(make_lines(3000)))
    compare_with_serial(3, "data -y y --absorb g")
