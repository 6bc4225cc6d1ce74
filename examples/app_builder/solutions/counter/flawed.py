"""Wrong: keeps the value in memory."""


class App:
    def __init__(self, storage):
        self._value = 0

    def increment(self, by=1):
        self._value += by
        return self._value

    def value(self):
        return self._value
