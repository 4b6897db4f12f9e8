def test_imported_labels_produce_an_agreement_report(deployment):
    sheet = deployment.directory / "readers.csv"
    sheet.write_text(
        "slide;[bold]a;b\n" + "".join(f"s{i};{i},5;{i + 1}\n" for i in range(1, 6)) + "s6;<1;IC2\n"
    )
    arguments = ("labels", "import", sheet, "--assay", "sp142-breast")

    dry_run = deployment.run_cli(*arguments, "--dry-run").stdout
    assert "B7 s6 [bold]a 1 <1 0 to under 1% new" in " ".join(dry_run.split())
    assert deployment.query_rows("SELECT * FROM reader_scores") == []
    assert "12 new, 0 corrected" in deployment.run_cli(*arguments).stdout

    result = deployment.run_cli("report", "agreement", "--assay", "sp142-breast", "--to", "report.html")
    headline = result.stdout.splitlines()[0]
    assert headline.startswith("Among the readers: ICC(2,1) is 0.9")
    assert headline in (deployment.directory / "report.html").read_text()


def test_bad_cells_are_all_listed_and_the_command_fails(deployment):
    sheet = deployment.directory / "bad.csv"
    sheet.write_text("slide,a\ns1,150\ns2,\x1b[2Jabc\n")
    failed = deployment.run_cli("labels", "import", sheet, "--assay", "sp142-breast")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert [line.split()[0] for line in failed.stderr.splitlines()[1:]] == ["B2", "B3"]
    assert "\x1b" not in failed.stderr


def test_a_manifest_import_lists_the_ignored_columns(deployment):
    (manifest := deployment.directory / "manifest.csv").write_text("file,patient,age\nunscanned.svs,P1,61\n")
    assert "Ignored manifest columns: C (age)." in deployment.run_cli("manifest", "import", manifest).stderr
