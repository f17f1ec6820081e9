"""Turns HTML into Markdown. A page is a stranger's input, so this runs in a child process."""


def markdown_of(html: str, url: str) -> str:
    """Convert all but the scripts, menus and hidden parts. Links become absolute."""
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        preprocessing=PreprocessingOptions(remove_forms=False),  # some sites are one big form
    )
    return convert(html, options).content or ""
