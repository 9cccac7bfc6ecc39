import ast
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "fraud_monitor.py"


def test_the_fraud_example_names_the_country_from_its_first_bad_day_across_a_restart(capsys):
    example = runpy.run_path(str(EXAMPLE))
    first_stop, *alerts, last_stop = capsys.readouterr().out.splitlines()
    assert first_stop.startswith("stopped before day 15")
    assert [alert[:10] for alert in alerts] == ["01 Apr: BR", "02 Apr: BR", "03 Apr: BR"]
    status = ast.literal_eval(last_stop.partition(":")[2])
    counted = status["matched"] + status["defaulted"]
    frauds = [fraud for day in range(23) for fraud in example["payments"](day)[1]]
    assert (counted + status["waiting_predictions"], status["matched"]) == (
        len(frauds),
        sum(frauds[:counted]),
    )
    assert status["late"] == status["expired_labels"] == 0
    assert len(EXAMPLE.read_text().splitlines()) < 50
