"""Typeset formulas, and arithmetic that checks by hand."""

import math
import operator
from decimal import Decimal

import numpy as np
import pytest

from detviz.ui.widgets import typesetting
from detviz.ui.widgets.formula import Term, frac, worked


def test_a_printed_sum_gives_its_printed_result():
    assert worked(operator.mul, 0.0154, 3.119) == ("0.0154", "3.119", "0.048")
    assert worked(operator.mul, 0.5, 3) == ("0.50", "3.00", "1.500")
    assert worked(lambda p: -math.log(p), 0.0004) == ("0.0004", "7.824")
    for first, second in 10 ** np.random.default_rng(0).uniform(-3, 3, (300, 2)):
        for work in (operator.mul, operator.truediv, operator.sub):
            *operands, result = map(Decimal, worked(work, first, second))
            assert abs(work(*operands) - result) <= Decimal("0.0005")
            assert float(result) == pytest.approx(work(first, second), abs=0.0005)


def test_digits_that_are_put_in_lie_where_the_library_sets_them(qapp):
    latex = f"x = {frac(Term('top')('1234.5'), '67')} + 8.90"
    line = typesetting.parse(latex)
    assert line.template == typesetting.parse(latex.replace("1234", "9876")).template
    parts = dict(typesetting.outlines(line).parts)
    glyphs = typesetting._glyphs(r"x = \frac{\textcolor{red}{1234.5}}{67} + 8.90")[1]

    def corners(paths):
        return sorted((path.elementAt(i).x, path.elementAt(i).y) for path in paths for i in range(path.elementCount()))

    for name, colour in (("top", "red"), ("", "black")):
        wanted = np.array(corners([place.map(outline) for fill, outline, place in glyphs if fill == colour]))
        np.testing.assert_allclose(np.sort(corners([parts[name]]), axis=0), np.sort(wanted, axis=0), atol=1.5)
