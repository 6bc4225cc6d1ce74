"""Made-up support tickets, model-labelled."""

PRODUCTS = ["kettle", "lamp", "desk", "chair", "rug", "clock", "mirror", "blender", "tent", "sofa"]
INTENT_OF_WORDING = {
    "Please refund the {}.": "refund",
    "The {} broke, so I would like a refund.": "refund",
    "I want my money back for the {}.": "refund",
    "Wrong {}. Money back, please.": "refund",
    "Where is my {}?": "delivery",
    "My {} has not arrived.": "delivery",
    "Does the {} come in green?": "other",
    "How do I clean the {}?": "other",
}
TICKETS = [
    (wording.format(product), intent)
    for product in PRODUCTS
    for wording, intent in INTENT_OF_WORDING.items()
]

FEW_KEYWORDS = {"refund": "refund", "where is": "delivery"}
MORE_KEYWORDS = FEW_KEYWORDS | {"money back": "refund", "not arrived": "delivery"}


def intent_of(text, keywords):
    """Stands in for a model."""
    return next((intent for word, intent in keywords.items() if word in text.lower()), "other")
