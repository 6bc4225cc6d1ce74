"""Wrong: rounds each share on its own, so cents appear and vanish."""

import json


def require_amount(cents):
    if type(cents) is not int or cents <= 0:
        raise ValueError("an amount is a positive number of cents")


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else []

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    def _post(self, creditor, cents, debits):
        postings = [(creditor, cents), *((member, -debit) for member, debit in debits.items())]
        self._state.append([{"member": member, "cents": amount} for member, amount in postings])
        self._save()

    def add_expense(self, payer, cents, among):
        require_amount(cents)
        if not among:
            raise ValueError("nobody shares this expense")
        shares = dict.fromkeys(among, round(cents / len(among)))
        self._post(payer, cents, shares)
        return shares

    def pay(self, sender, recipient, cents):
        require_amount(cents)
        self._post(sender, cents, {recipient: cents})

    def journal(self):
        return self._state

    def balances(self):
        balances = {}
        for entry in self._state:
            for posting in entry:
                balances[posting["member"]] = balances.get(posting["member"], 0) + posting["cents"]
        return balances

    def settlement(self):
        left, payments = self.balances(), []
        while left and min(left.values()) < 0 < max(left.values()):
            sender, recipient = min(left, key=left.get), max(left, key=left.get)
            cents = min(-left[sender], left[recipient])
            left[sender] += cents
            left[recipient] -= cents
            payments.append({"sender": sender, "recipient": recipient, "cents": cents})
        return payments
