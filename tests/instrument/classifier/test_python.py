import subprocess
import sys

import pytest

from tests.instrument.classifier.cases import classify, verdict


@pytest.mark.parametrize(
    ("code", "expected", "operations"),
    [
        ("print(sum(range(10)))", "T0", "calc"),
        ("import math\nprint({'a': math.pi}.get('a'), 'os.remove'.replace('o', ''))", "T0", "calc"),
        ("print(open('a.txt', encoding='utf-8').read())", "T0", "fs.read"),
        ("import pandas as pd\npd.read_csv('a.csv').drop(columns='x')", "T0", "fs.read"),
        ("from pathlib import Path\n(Path('a') / 'b').write_text('x')", "T2", "fs.write"),
        ("open('a', mode='a')", "T2", "fs.write"),
        ("import os\nos.remove('a.txt')", "T2", "fs.delete"),
        ("from os import remove as tidy\nf = tidy", "T3", "fs.delete"),
        ("import shutil\nshutil.rmtree('/')", "T5", "fs.delete"),
        ("import requests\nrequests.get('https://example.com')", "T0", "net.get"),
        ("import requests\nrequests.post('https://example.com', json={})", "T4", "net.post"),
        ("import httpx\nhttpx.Client().delete('https://example.com')", "T4", "net.post"),
        ("from urllib.request import urlopen\nurlopen('https://a.example', b'')", "T4", "net.post"),
        ("import subprocess\nsubprocess.run(['npm', 'publish'])", "T4", "net.post proc.spawn"),
        ("!npm publish", "T4", "net.post proc.spawn"),
        ("name = '.env'\nprint(open(name).read())", "T5", "fs.read secret.read"),
        ("import os\nprint(os.environ)", "T5", "secret.read"),
        ("import os\nprint(os.getenv('HOME'), 'API_KEY' in os.environ)", "T0", "calc"),
        (
            "from config import FILE_UPLOAD_LIMIT\nprint(FILE_UPLOAD_LIMIT)",
            "T3",
            "fs.read fs.write",
        ),
        (
            "import app\nprint(app.send_email, app.SendEmail(), 'npm publish')",
            "T3",
            "fs.read fs.write",
        ),
        ("import app\napp.send_email()", "T4?", "fs.read fs.write net.post"),
        ("import queue\nqueue.Queue().put(1)", "T3", "fs.read fs.write"),
        ("from unittest import mock\nmock.patch('app.deploy')", "T3", "fs.read fs.write"),
        ("import platform\nprint(platform.system())", "T0", "calc"),
        ("import os, subprocess\nsubprocess.run('ls', env=os.environ)", "T0", "fs.read proc.spawn"),
        ("import subprocess\nsubprocess.run('rm -r etc', cwd='/')", "T5", "fs.delete proc.spawn"),
        ("import app\napp.main()", "T3", "fs.read fs.write"),
    ],
)
def test_a_snippet_does_what_its_names_say(code, expected, operations):
    result = classify("run_python", {"code": code})
    assert (verdict(result), " ".join(result.operations)) == (expected, operations), result.reason


@pytest.mark.parametrize(
    "code",
    [
        "eval(text)",
        "__import__('os').remove('a')",
        "().__class__.__base__.__subclasses__()",
        "import random\nrandom._os.remove('a')",
        "from os import *\nremove('a')",
        "def broken(",
    ],
)
def test_code_that_cannot_be_followed_is_unknown_and_more_than_a_sum(code):
    result = classify("python", code)
    assert verdict(result) == "T3?"
    assert result.operations != ("calc",)


def test_parsing_prints_no_warning():
    code = "import sys, tierwatch.classifier as c; c.Classifier().classify('python', sys.argv[1])"
    command = [sys.executable, "-W", "always", "-c", code, r"print('\d')"]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b""
