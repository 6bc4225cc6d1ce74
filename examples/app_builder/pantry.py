"""A pantry that turns recipes into a shopping list, across units of mass and volume."""

from evalplane.suites import App, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Build a pantry that turns recipes into a shopping list. Data must survive the process being killed.

Units of mass are g, kg (1000 g), oz (28.3495 g) and lb (453.592 g). Units of volume are ml,
l (1000 ml), tsp (5 ml), tbsp (15 ml) and cup (240 ml). Never convert between mass and volume: an
ingredient measured both ways is tracked separately in each. Refuse any other unit, and a quantity
that is not positive.

- stock(ingredient, quantity, unit, expires=None) adds to the pantry. expires is the last day on
  which this lot can be used, as YYYY-MM-DD.
- add_recipe(name, servings, ingredients) stores a recipe that feeds that many. ingredients is a
  list of {"ingredient", "quantity", "unit"}.
- shopping_list(meals) takes a list of {"recipe", "servings"} to cook today, and changes nothing.
  It scales and totals the recipes, subtracts the usable stock, and returns what is lacking as a
  list of {"ingredient", "quantity", "unit"}, in g or ml, correct to 0.01. There is one line per
  ingredient and unit, in any order, and none for what is covered. It refuses an unknown recipe.
"""


def add_recipe(app: App, name: str, servings: int, *lines: tuple[str, float, str]):
    ingredients = [
        dict(zip(("ingredient", "quantity", "unit"), line, strict=True)) for line in lines
    ]
    app.call("add_recipe", name=name, servings=servings, ingredients=ingredients)


def lacking(app: App, **servings: int) -> dict[tuple[str, str], float]:
    """The shopping list, to a tenth of a gram or millilitre."""
    meals = [{"recipe": recipe, "servings": count} for recipe, count in servings.items()]
    lines = app.call("shopping_list", meals=meals)
    found = {(line["ingredient"], line["unit"]): round(line["quantity"], 1) for line in lines}
    assert len(found) == len(lines)
    return found


@check
def recipes_are_scaled_and_totalled(app: App):
    add_recipe(app, "bread", 4, ("flour", 0.5, "kg"), ("milk", 1, "cup"), ("oil", 2, "tbsp"))
    add_recipe(app, "crepes", 2, ("flour", 1, "lb"), ("milk", 0.25, "l"), ("oil", 1, "tsp"))
    assert lacking(app, bread=6, crepes=2) == {
        ("flour", "g"): round(750 + 453.592, 1),
        ("milk", "ml"): 360 + 250,
        ("oil", "ml"): 45 + 5,
    }


@check
def buying_the_list_empties_it(app: App):
    add_recipe(app, "cake", 8, ("butter", 8, "oz"), ("milk", 2, "cup"))
    add_recipe(app, "sauce", 2, ("butter", 50, "g"))
    app.call("stock", ingredient="butter", quantity=0.1, unit="kg")
    wanted = lacking(app, cake=8, sauce=2)
    assert wanted == {("butter", "g"): round(8 * 28.3495 + 50 - 100, 1), ("milk", "ml"): 480}
    assert lacking(app, cake=8, sauce=2) == wanted
    for (ingredient, unit), quantity in wanted.items():
        app.call("stock", ingredient=ingredient, quantity=quantity + 0.1, unit=unit)
    assert lacking(app, cake=8, sauce=2) == {}


@check
def mass_never_covers_volume(app: App):
    add_recipe(app, "jam", 1, ("sugar", 1, "cup"), ("sugar", 100, "g"))
    app.call("stock", ingredient="sugar", quantity=1, unit="kg")
    assert lacking(app, jam=1) == {("sugar", "ml"): 240}


@check
def expired_stock_is_not_counted(app: App):
    add_recipe(app, "latte", 1, ("milk", 300, "ml"))
    app.call("stock", ingredient="milk", quantity=1, unit="l", expires="2026-03-01")
    app.call("stock", ingredient="milk", quantity=100, unit="ml", expires="2026-03-02")
    assert lacking(app, latte=1) == {("milk", "ml"): 200}


@check
def bad_input_is_refused(app: App):
    app.call("stock", ingredient="salt", quantity=1, unit="g")
    assert app.refuses("stock", ingredient="salt", quantity=1, unit="pinch")
    assert app.refuses("stock", ingredient="salt", quantity=-1, unit="g")
    assert app.refuses("shopping_list", meals=[{"recipe": "unknown", "servings": 1}])


@check
def survives_a_restart(app: App):
    add_recipe(app, "rice", 1, ("rice", 80, "g"))
    app.call("stock", ingredient="rice", quantity=30, unit="g")
    app.restart()
    assert lacking(app, rice=1) == {("rice", "g"): 50}


task = Task(
    "pantry",
    prompts=[PROMPT],
    checks=[
        recipes_are_scaled_and_totalled,
        buying_the_list_empties_it,
        mass_never_covers_volume,
        expired_stock_is_not_counted,
        bad_input_is_refused,
        survives_a_restart,
    ],
    tier="required",
)
