"""text-stats counts what a reader reads."""

import pytest

ESSAY = "# Tea\n\nThe café sells tea. Dr. Lee's tea costs 3.50,\ne.g. on Monday!\n\nIs tea good?\n"


@pytest.mark.parametrize(
    "content",
    [
        ESSAY,
        ESSAY.encode("utf-8-sig"),
        ESSAY.replace("\n", "\r\n"),
        ESSAY.replace("\n", "\r"),
        ESSAY.replace("é", "e\u0301").replace(" ", "\xa0"),
    ],
)
def test_a_document_has_the_same_figures_however_it_is_saved(text_stats, content):
    assert text_stats.output(content).splitlines() == [
        "essay.md has 16 words, 3 sentences and 2 paragraphs.",
        "Reading time: under a minute.",
        "Most frequent words: tea (4), café (1), sells (1), dr (1), lee's (1).",
        'Longest sentence, 8 words: "Dr. Lee\'s tea costs 3.50, e.g. on Monday!"',
        "Wrote stats.md.",
    ]
    assert "| tea | 4 |" in text_stats.wrote("stats.md")


@pytest.mark.parametrize(
    ("content", "figures"),
    [
        ("See [the **guide**](http://a.example/b c) ![a cat](c.png)<br>now.", "4 words, 1 sent"),
        ("Title\n=====\n\n1. One thing\n2. Another\n", "4 words, 2 sentences and 0 paragraphs"),
        ("| a | b |\n|---|---|\n| c | d |\n", "4 words, 0 sentences"),
        ('"Stop!" she said. "Why?" Nobody knew.', "6 words, 3 sentences"),
        ("नमस्ते दुनिया। फिर मिलेंगे।", "4 words, 2 sentences"),
        ("你好。再见！", "4 words, 2 sentences"),
    ],
)
def test_markup_and_punctuation_are_not_words(text_stats, content, figures):
    assert figures in text_stats.output(content)


def test_what_is_skipped_or_assumed_is_said(text_stats):
    content = f"---\ntitle: Tea\n---\n{ESSAY}\n```sh\nbrew tea\n\nsip\n```\n<!-- later -->\n"
    summary = text_stats.output(content.encode("cp1252"))
    assert "16 words" in summary
    assert "café (1)" in summary
    assert "Read as cp125" in summary
    assert "Not counted: front matter, code blocks, comments." in summary


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1251"])
def test_another_encoding_is_read_and_named(text_stats, encoding):
    summary = text_stats.output("Это обычный текст, and it is short.\n".encode(encoding))
    assert '7 words: "Это обычный текст, and it is short."' in summary
    assert f"Read as {encoding}," in summary


def test_numbers_are_quoted_as_written(text_stats):
    assert '5 words: "So 2*3 < 1.5e+10, 007."' in text_stats.output("*So* 2*3 < **1.5e+10**, 007.")


def test_a_long_document_takes_minutes_and_has_a_short_summary(text_stats):
    summary = text_stats.output("word " * 2380)
    assert "about 10 minutes" in summary
    assert len(summary) < 400


def test_an_input_named_like_the_output_is_kept(text_stats):
    assert "Wrote stats-2.md" in text_stats.output(ESSAY, name="stats.md")
    assert text_stats.wrote("stats.md") == ESSAY


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ("\n", "has no words"),
        (b"%PDF-1.7 words", "not plain text"),
        (bytes(range(256)), "not plain text"),
    ],
)
def test_bad_input_is_refused_in_one_line(text_stats, content, message):
    assert message in text_stats.refusal(content)
