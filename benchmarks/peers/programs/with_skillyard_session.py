"""So many turns in one session of Skillyard. Prints each turn's answer and CPU seconds, as JSON."""

import json
import sys
import time

from task import TASK, lookup_order

from skillyard import Skillyard, tool

turns, session = [], None
with Skillyard("openai-chat:mock", base_url=sys.argv[2], tools=[tool(lookup_order)]) as yard:
    for _ in range(int(sys.argv[1])):
        before = time.process_time()
        result = yard.run(TASK, session=session)
        turns.append((result.output, time.process_time() - before))
        session = result.session_id
print(json.dumps(turns))
