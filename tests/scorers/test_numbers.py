import pytest

from evalplane.errors import InvalidInput
from evalplane.scorers import numeric


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("2 of them cost $1,234.50.", 1234.5),
        ("1\u202f000", 1000),
        ("-$5", -5),
        ("$-5", -5),
        ("it is −.5", -0.5),
        ("pages 3-4", 4),
        ("1,2,3", 3),
        ("about 45%", 45),
        ("3/4", 0.75),
        ("-1 1/2 cups", -1.5),
        ("1.2 million", 1_200_000),
        ("6.02e23", 602 * 10**21),
        ("so...18", 18),
        ("It is No.18", 18),
        ("#### 18", "18.0"),
        (r"\boxed{\frac{1}{2}}, in 3 steps", 0.5),
        (r"-1\tfrac12", r"\dfrac{-3}{2}"),
        (r"\boxed{1{,}000}", 1000),
        (r"70,\!000", 70_000),
        ("It is \u20135", -5),
        ("pages 3\u20134", 4),
        (r"-\$5", -5),
        (r"5 \times 10^{3}", 5000),
        ("12 m^2", 12),
        ("at 04:30", "4:30"),
    ],
)
def test_text_stands_for_its_last_number(text, number):
    assert numeric(text, number)
    assert not numeric(text, 7)


@pytest.mark.parametrize("output", ["none", "", None, True, float("nan"), "1" * 5000])
def test_output_without_a_number_is_wrong(output):
    assert not numeric(output, 1)


def test_tolerances_are_inclusive_and_nothing_is_rounded():
    assert numeric(1.1, 1, tolerance=0.1)
    assert not numeric(1.11, 1, tolerance=0.1)
    assert numeric(-202, -200, relative=0.01)
    assert not numeric(-203, -200, relative=0.01)
    assert not numeric(2**53 + 1, 2**53)


def test_expected_value_without_a_number_is_an_error():
    with pytest.raises(InvalidInput, match='"many" has no number'):
        numeric("3", "many")


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (r"\boxed{\frac{1}{2}}", r"\frac{3}{2}"),
        ("4:30", "3:30"),
        ("4:30", 30),
        ("2^10", 10),
        (r"\sqrt{2}", 2),
        (r"2\pi", 2),
        (r"\frac{\sqrt{3}}{2}", 2),
        (r"\frac{1}{x}", 1),
    ],
)
def test_part_of_a_value_does_not_pass_for_it(text, part):
    assert not numeric(text, part)


@pytest.mark.parametrize("output", [{"total": 42}, [42]])
def test_structured_output_is_an_error(output):
    with pytest.raises(InvalidInput, match="the part that has the number"):
        numeric(output, 42)
