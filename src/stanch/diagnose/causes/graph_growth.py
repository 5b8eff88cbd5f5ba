"""The training loop adds operations to a TensorFlow graph, which never drops any."""

from collections import Counter
from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.causes._frameworks import framework_growth, rising_counters, whole_rate
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import merged
from stanch.diagnose.lines import distinct


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        rising = rising_counters(process, "operations")
        growths = framework_growth(case, process.unclaimed, "tf.Graph") if rising else []
        if not growths or not process.comparison:
            continue
        growth, (counter, gain) = merged(growths), rising[0]
        if not (growth.trend or process.size_trend):
            continue
        # The session copies new operations on its next run, wherever that is. The Python
        # objects, though, are made on the line that adds them.
        python_side: Counter[int] = Counter()
        for part in growths:
            python_side.update(part.gains() if part.holder else {})
        yield Explanation(
            process=process,
            takes=growths,
            growth=growth,
            cause="graph_growth",
            bytes_per_second=whole_rate(process, growth, growths),
            lines=distinct(case.lines.allocating(python_side)[:1], case.lines_of(growth)),
            holder=process.comparison.last.path(counter.key),
            holder_detail=f"tf.Graph of {counter.count:,} operations",
            why="Each pass adds operations to the graph, and a graph never drops any.",
            proof=f"The graph counts {gain:,} more operations than in an earlier snapshot.",
            advice="Build the operation once, before the loop, and feed it through a "
            "placeholder. graph.finalize() turns any later addition into an error.",
        )
