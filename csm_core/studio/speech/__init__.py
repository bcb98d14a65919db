"""Speaks turns: the way from a turn that wants a take to a stored and checked take.

1. speech_requests.py puts a request in queue.py, which gives each conversation rounds of work.
2. In a round, takes.py has planning.py choose the line's context and make a synthesis request.
3. take_building.py makes a take of the results, and take_store.py adds it to the turn.
4. retakes.py has take_checker.py check the take, and speaks its bad pieces again.

A *round* is one unit of scheduled work: a line, or a few lines that fit in one call of the model.
A *span* is as much of a line as the model says in one breath, and becomes a *piece* of the take.

render.py does this for a whole script. streaming.py speaks a line for an API, and stores nothing.
"""
