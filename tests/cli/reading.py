def read_until(stream, *texts):
    while texts:
        line = stream.readline()
        assert line, f"the command never printed {texts}"
        texts = [text for text in texts if text not in line]
