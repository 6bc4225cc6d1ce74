"""Made-up tickets, each with the team that should get it."""

_PRODUCTS = {
    "dev": ("kettle", "desk lamp", "backpack"),
    "holdout": ("bag", "chair", "clock", "fan", "mug", "pan", "rug", "sofa", "tent", "vase"),
}

_TICKETS = {
    "refunds": (
        "I would like a refund for the {}.",
        "The {} broke on day two. Refund, please.",
        "Can I have my money back for the {}?",
        "How do I return the {}?",
        "The {} is not what I ordered, and I do not want it.",
    ),
    "shipping": (
        "When is the delivery of my {}?",
        "The tracking page for my {} is blank.",
        "My {} did not arrive.",
        "The parcel with my {} went to a neighbour.",
        "It has been three weeks. Where is my {}?",
    ),
    "account": (
        "I forgot my password while ordering the {}.",
        "I cannot log in to review the {}.",
        "I am locked out, with the {} still in my basket.",
        "Please change my email address before you write about the {}.",
    ),
    "billing": (
        "I need an invoice for the {}.",
        "You charged me twice for the {}.",
        "My card was declined when I bought the {}.",
        "Why was I charged for the return label of the {}?",
    ),
    "a person": (
        "Does the {} come in green?",
        "Who designed the {}? I love it.",
    ),
}

ITEMS = [
    {"input": ticket.format(product), "expected": team, "split": split}
    for team, tickets in _TICKETS.items()
    for ticket in tickets
    for split, products in _PRODUCTS.items()
    for product in products
]
