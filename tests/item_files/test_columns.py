import pytest

from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT, NewItem


def test_columns_named_as_fields_are_taken(read):
    content = 'ID,Input,Expected,Split,Tags,Required\n 007 ,a,b,Holdout ,"x, y",TRUE\n'
    assert read("faq.csv", content) == [
        NewItem(
            id="007",
            input_json='"a"',
            expected_json='"b"',
            split=SPLIT_HOLDOUT,
            tags=["x", "y"],
            required=True,
            line=2,
        )
    ]


def test_several_inputs_make_an_object_in_the_order_named(read):
    (item,) = read("faq.csv", "Context,ID,Question\n,7,q\n", input=["question", "context", "id"])
    assert item.input_json == '{"question":"q","context":"","id":"7"}'
    assert item.id == ""


@pytest.mark.parametrize("above", ["", "Questions\n\n"])
@pytest.mark.parametrize("table", ["text,category\na,b\n", "text;category\na, b;c\nd;e\n"])
def test_missing_column_lists_the_columns_and_the_option(refusal, above, table):
    assert refusal("faq.csv", above + table, input=["question"]) == (
        'faq.csv has no column "question"; its columns are text, category; '
        "name the right one with --input"
    )
    assert refusal("faq.csv", above + table, input=["text"], expected="x").endswith("--expected")


def test_named_key_may_be_missing_from_some_rows_but_not_from_all(read, refusal):
    content = '{"input": 1}\n{"input": 2, "answer": 3}\n'
    assert [item.expected_json for item in read("a.jsonl", content, expected="answer")] == ["", "3"]
    assert refusal("a.jsonl", content, expected="anwser").startswith(
        'a.jsonl has no key "anwser"; its keys are input, answer'
    )


def test_split_of_other_words_is_refused_until_its_column_is_ignored(read, refusal):
    content = "input,split\na,train\n"
    assert refusal("faq.csv", content) == (
        'faq.csv line 2: the split "train" is neither dev nor holdout; '
        'correct it or, to ignore that column, pass --split-column ""'
    )
    assert read("faq.csv", content, split="") == [NewItem(input_json='"a"', line=2)]


def test_names_that_differ_only_in_case_need_the_exact_spelling(read, refusal):
    content = "input,Input\na,b\n"
    assert 'repeats a column, as "input" and "Input"' in refusal("faq.csv", content)
    assert read("faq.csv", content, input=["Input"])[0].input_json == '"b"'
