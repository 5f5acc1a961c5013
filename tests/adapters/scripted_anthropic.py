"""A scripted model for the Claude Agent SDK, whose calls do not depend on the prompt."""

from tests.support.real_hosts.models import AnthropicModel, Step


class ScriptedAnthropic(AnthropicModel):
    """Asks for each of `calls` in turn, and then says `done`. A turn is 300 tokens in, 30 out."""

    def __init__(self):
        super().__init__()
        self.usage = {"input_tokens": 200, "cache_read_input_tokens": 100, "output_tokens": 30}
        self.calls, self.results, self.turns = [], {}, 0

    def answer(self, request):
        self.results |= self.outputs(request)
        self.turns += 1
        step = Step(*self.calls.pop(0)) if self.calls else None
        return self.events(request, f"toolu_{self.turns}", step)
