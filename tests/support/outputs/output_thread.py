"""The real output runtime on an event loop in another thread, for tests that block on files and servers."""

import contextlib
import itertools

from anyio.from_thread import start_blocking_portal

from tests.support.outputs.runtime import hello_with, publish_frame, running_outputs


class Outputs:
    def __init__(self, portal, manager):
        self._call, self._manager = portal.call, manager
        self._contexts = {}
        self._note_contexts()

    def publish(self, *batches):
        """Publishes lists of messages, with no delivery in between."""
        self._call(self._manager.publish, *itertools.chain(*batches))

    def publish_frame(self, frame, detections, events=()):
        self._call(publish_frame, self._manager, frame, detections, events)

    def reload(self, *plugins):
        self._call(self._manager.change_to, plugins)
        self._note_contexts()

    def stats(self, name):
        """Also after the outputs have closed."""
        return self._contexts[name].stats()

    @property
    def lost(self):
        return sum(self.stats(name).lost for name in self._contexts)

    def __str__(self):
        return str(self._manager)

    def _note_contexts(self):
        self._contexts |= {runner.context.name: runner.context for runner in self._manager._serving}


@contextlib.contextmanager
def serving(*plugins, open_events=tuple, close_seconds=60, state=None):
    """`open_events` returns the events that `hello` lists."""
    running = running_outputs(
        *plugins, hello=lambda: hello_with(open_events()), close_seconds=close_seconds, state=state
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(running) as manager:
        yield Outputs(portal, manager)
