from tests.llr_rf.bench import SIDES, Bench, cases_of
from thyrofed.systems.llr_rf.report import characteristic_sections


def test_the_papers_counts_give_the_papers_figures():
    counts = {("irregular", 1): 1020, ("regular", 1): 180, ("irregular", 0): 74, ("regular", 0): 174}
    rows = [{"margin": margin, "malignant": y} for (margin, y), count in counts.items() for _ in range(count)]
    cases = cases_of(rows, SIDES)
    found = Bench({"a": cases[:900], "b": cases[900:]}, features=["margin"])
    (table,) = found.complete(characteristic_sections(found.survey, "all"))
    assert table.columns[1:8] == ("Benign", "Malignant", "NPV %", "PPV %", "Sens. %", "Spec. %", "AUC")
    assert table.rows[0][:8] == ("margin: irregular", 74, 1020, 49.2, 93.2, 85.0, 70.2, 0.776)
    assert table.rows[0][8] < 0.001
    assert table.rows[1][:3] == ("margin: regular (reference)", 174, 180)
