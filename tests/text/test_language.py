import pytest

from dialaug.text.language import is_english

ENGLISH = ["What do you think of the place that we had lunch in on Monday?", "Not bad."]
SPANISH = ["¿Qué te parece el sitio donde comimos el lunes por la tarde?", "No está mal."]
CHINESE = ["你觉得我们星期一吃午饭的地方怎么样？", "还不错。"]


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (ENGLISH, True),
        (["How are you?", "Fine."], True),
        (ENGLISH * 19 + CHINESE, True),
        (ENGLISH * 2 + CHINESE, False),
        (ENGLISH * 2 + SPANISH, False),
        (SPANISH, False),
    ],
)
def test_a_corpus_is_english_only_if_nearly_all_of_it_is(texts, english):
    assert is_english(texts) == english
