from manual.pages import REFERENCE, renewed

for page in sorted(REFERENCE.glob("*.md")):
    if (text := renewed(page)) != page.read_text():
        page.write_text(text)
        print(f"Renewed {page.name}")
