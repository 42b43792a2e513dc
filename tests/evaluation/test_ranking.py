import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detviz.datasets.tables import Results
from detviz.evaluation.ranking import count_reaching, rank

scores = (
    st.floats(allow_nan=False) | st.floats(0, 1, width=32) | st.sampled_from([0.0, -0.0, 0.5, np.nextafter(0.5, 1)])
)


@given(st.lists(st.tuples(scores, st.integers(0, 3)), max_size=60), scores)
def test_the_ranking_is_numpys_stable_sort_by_score_then_image(rows, confidence):
    values, images = np.reshape(rows, (-1, 2)).T
    results = Results(image_index=images, boxes=np.zeros((len(rows), 4)), classes=0 * images, scores=values)
    ranking = rank(results)
    assert ranking.by_score.tolist() == np.lexsort((images, -values)).tolist()
    assert count_reaching(ranking.ranked_scores, confidence) == np.count_nonzero(values >= confidence)
