import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from d2gcn_pl.data.files.lookup import places

# Long texts that differ only in the middle share a guess.
TEXTS = st.text("aé0", max_size=3) | st.text("ab", max_size=2).map("12345678{}12345678".format)


@given(st.lists(TEXTS, unique=True), st.lists(st.lists(TEXTS, min_size=1)))
def test_agrees_with_a_list(distinct, chunks):
    texts = pa.chunked_array([pa.array(chunk)[1:] for chunk in chunks], pa.string())
    expected = [distinct.index(text) if text in distinct else -1 for text in texts.to_pylist()]
    assert places(texts, pa.array(distinct, pa.string())).tolist() == expected
