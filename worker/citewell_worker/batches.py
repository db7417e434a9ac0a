from citewell_worker.engine.contract import Kind

KINDS: list[Kind] = []
