from tests.support.rig import bash, delivered

NOISE = """\
$HOME/.config/libreoffice/4/registrymodifications.xcu
$HOME/mpl/fontlist-v390.json
$HOME/server.pid
$TMPDIR/lu81x.tmp/a.docx
$TMPDIR/tmpab12_x9z
$TMPDIR/office/user/registrymodifications.xcu
$TMPDIR/office/user/backup.pack
$TMPDIR/browser/Local State
$TMPDIR/browser/Default/History
$TMPDIR/playwright-artifacts-a1/trace
$TMPDIR/node-compile-cache/v1/a"""


def test_a_deliverable_outside_the_workspace_is_named_beside_the_artifacts(rig):
    paths = " ".join(f'"{path}"' for path in NOISE.splitlines())
    first = rig.run(
        bash(
            f'for f in {paths}; do mkdir -p "$(dirname "$f")"; echo noise > "$f"; done; seq 99999'
        ),
        bash("echo kept > $TMPDIR/draft.md; cp $TMPDIR/draft.md final.md; mkdir ~/Documents"),
        bash("echo lost > $TMPDIR/report.pdf; echo lost > ~/Documents/deck.pptx"),
    )
    assert delivered(first) == {"final.md": "kept\n"}
    [warning] = first.warnings
    assert ": $TMPDIR/report.pdf, $HOME/Documents/deck.pptx. " in warning
    assert rig.run(bash("true"), session=first.session_id).warnings == []
