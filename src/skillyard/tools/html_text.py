"""Turns HTML into Markdown. A page is untrusted, so the caller runs this in a child process."""

_NO_TEXT = "[The page has no text. It may need JavaScript, which is not run.]"


def markdown_of(html: str, url: str) -> str:
    """Convert all but the scripts, menus and hidden parts. Links become absolute."""
    from html_to_markdown import ConversionError, ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        preprocessing=PreprocessingOptions(remove_forms=False),  # some sites are one big form
    )
    try:
        result = convert(html, options)
    except (ConversionError, ValueError) as error:  # such as a binary file that is called HTML
        return f"[The page cannot be read. {error}]"
    text = (result.content or "").strip() or _NO_TEXT
    return "\n".join([*(f"[{each.message}]" for each in result.warnings), text])
