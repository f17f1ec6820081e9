"""Makes the manual's reference pages from the code, and builds the manual as a site.

    python -m manual            renews the generated parts of docs/reference
    python -m manual.site       builds the site

A page asks for a part with a comment, and the text up to `<!-- end -->` is replaced:

    <!-- generated: fields RunResult -->

The first word is a name in `pages.PARTS`, and the others are that function's arguments.
"""
