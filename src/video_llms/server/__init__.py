"""OpenAI's chat completions API, for any question-answering pipeline.

A request passes `guard`, is parsed by `protocol`, and has its videos found by `videos`. It then waits as a `Job` for
the `Scheduler`, whose one thread gives batches to the pipeline. `replies` shapes what comes back. `app` joins these up.
"""

from .settings import ServerSettings
lazy from .running import bind, serve

__all__ = ["ServerSettings", "bind", "serve"]
