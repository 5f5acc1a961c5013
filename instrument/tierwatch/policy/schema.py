"""A JSON Schema of the policy file, for editors."""

import json

from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Tier


def policy_schema() -> str:
    """The model's schema, plus what only the file has: paths of other files, and spellings."""
    schema = Policy.model_json_schema()
    keys, definitions = schema["properties"], schema["$defs"]
    manifest = {"type": "string", "description": "The path of a manifest that gives the zones."}
    entry_file = {"type": "string", "description": "The path of a file that holds one entry."}
    keys["manifest"] = definitions["Zones"]["properties"]["manifest"] = manifest
    keys["catalog"]["items"] = {"anyOf": [keys["catalog"]["items"], entry_file]}
    keys["$schema"] = {"type": "string"}
    definitions["ApprovalMode"]["enum"] += ["human_per_run", "human_per_call"]
    definitions["Tier"] |= {"description": ", ".join(f"{tier} {tier.meaning}" for tier in Tier)}
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | schema | {"title": "tierwatch policy"}, indent=2) + "\n"
