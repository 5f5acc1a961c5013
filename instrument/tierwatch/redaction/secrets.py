"""What secrets look like, and where they are written."""

import re
from collections.abc import Callable

from tierwatch.classifier.secret_names import is_credential_name
from tierwatch.redaction.finders import (
    After,
    Cookies,
    Default,
    Finder,
    Heredoc,
    InsertedRows,
    Literal,
    Option,
)
from tierwatch.redaction.harmless import is_harmless
from tierwatch.redaction.names import FOREIGN_NAMES

# A token does not start inside a word. It may follow `\n` in escaped text, or `%3D` in a URL.
_START = r"(?<![A-Za-z0-9_-][A-CG-Za-mo-qsu-z_-])"
# Vendors lengthen their formats, so a key goes on for as long as its word does.
_REST_OF_KEY = r"(?:\.?[\w~+=-]|%[0-9A-F]{2})*+"


def _token(keywords: str, pattern: str, check: Callable[[str], bool] = bool) -> Finder:
    return Finder(keywords, rf"{_START}(?:{pattern}){_REST_OF_KEY}", check)


def _is_random(token: str) -> bool:
    """Tells a key from a name with the same prefix, such as sk-learn-pipeline-example."""
    return re.search(r"[A-Za-z0-9]{16}", token) is not None or not token.islower()


def _is_mixed(word: str) -> bool:
    """Both letter cases and a digit, with no long word: not a name, a hash or a UUID."""
    return all(re.search(kind, word) for kind in (r"[A-Z]", r"[a-z]", r"\d")) and not re.search(
        r"[A-Za-z][a-z]{4,}[_./-]|[A-Z][a-z]{4,}[A-Z][a-z]{3}", word
    )


TOKENS = (
    _token("akia asia", r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    _token("ghp_ gho_ ghu_ ghs_ ghr_", r"gh[pousr]_[\w.-]{20,}"),
    _token("_pat_", r"github_pat_\w{20,}"),
    _token("glpat- glrt- gldt- glptt-", r"gl(?:pat|rt|dt|ptt)-[\w.-]{20,}"),
    _token("xox xapp-", r"(?:xoxe\.)?(?:xox[a-z]|xapp)-[\w%+/-]{10,}"),
    _token("sk-", r"sk-[\w-]{20,}(?:[+/][\w+/]{8,})?", _is_random),
    _token("k_live_ k_test_ whsec_", r"(?:[sr]k_(?:live|test)|whsec)_[\w+/-]{16,}"),
    _token("aiza ya29. gocspx-", r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}"),
    _token("npm_ hf_ gsk_ r8_", r"(?:npm|hf|gsk|r8)_[A-Za-z0-9]{30,}"),
    _token("xai- pplx-", r"(?:xai|pplx)-[A-Za-z0-9]{30,}"),
    _token(
        "npm_ hf_ gsk_ r8_ xai- pplx-", r"(?:npm_|hf_|gsk_|r8_|xai-|pplx-)[\w-]{30,}", _is_mixed
    ),
    _token("absk bedrock-api-key-", r"(?:ABSK|bedrock-api-key-)[\w+/]{40,}"),
    _token("7q~ 8q~", r"[\w~.-]{3}[78]Q~[\w~.-]{30,}"),
    _token("pypi-", r"pypi-Ag[\w-]{30,}"),
    _token("sg.", r"SG\.[\w-]{16,64}\.[\w-]{16,}"),
    _token("_v1_ shpat_ shpss_ sbp_", r"(?:do[opr]_v1|shpat|shpss|sbp)_[a-f0-9]{32,}"),
    _token("dapi", r"dapi[a-f0-9]{32}"),
    _token("hvs. dp.st. dp.pt.", r"(?:hvs|dp\.[sp]t)\.[\w.-]{24,}"),
    _token("_pat_ lin_api_ ntn_ glsa_", r"(?:dckr_pat|lin_api|ntn|glsa)_[\w-]{24,}"),
    _token("lsv2_ sntry", r"(?:lsv2_[ps][tk]|sntry[su])_[\w+/=]{30,}"),
    _token("atatt tskey- -key-1", r"(?:ATATT3|tskey-|AGE-SECRET-KEY-1)[\w=-]{20,}"),
    Finder(
        "eyj",
        r"(?<![\w-][A-CG-Za-mo-qsu-z_-])eyJ[\w=-]{8,4000}+\.[\w=-]{8,}+(?:\.[\w=-]*+(?:[+/][\w+/-]*+=)?=*+)++",
    ),
    Finder(
        "private",
        r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:\s|\\+[nr])*+"
        r"((?:(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.-]*+|[A-Za-z0-9+/=]++)"
        r"(?:(?:\s|\\+[nr])++(?:DEK-Info: [\w,-]*+|[A-Za-z0-9+/=]{16,}+"
        r"|[A-Za-z0-9+/=]++(?=[\s\\nr]{1,99}[-=])))*+)",
    ),
)

_URL_PART = r"""[^\s"'`;&|<>()\\#]"""
URLS = (
    Literal("@", r"""://[^\s/:"'`]*+:(?!\d+[?#;|&])((?:[^\s/"'`@]*+@)*[^\s/"'`@]++)@"""),
    # This finds a password with a slash in it, but not a port number that is followed by a path.
    Literal("@", r"""://[\w.-]*+:(?!\d+[/?#])([^\s/"'`@;|]*+/[^\s"'`@;|]{0,99}+)@"""),
    Literal("@", r"://([\w-]{20,}+):?@"),
    Literal("jdbc:oracle", r"""jdbc:oracle:\w++:\w++/([^\s"'`@]++)@"""),
    Literal("@tcp(", r"""\w:([^\s:"'`@]++)@tcp\("""),
    Literal("hooks.slack", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]++)"),
    Literal("/webhook", r"(?:discord(?:app)?\.com/api/webhooks/\d+|\.com/webhookb2)/([\w@/-]++)"),
    Literal("/bot", r"/bot\d{6,12}:([\w-]{30,})"),
    Literal(
        "sig key= code= sessionid= hmac= ticket= assertion= verifier=",
        r"(?i:[?&](?:sig|(?:x-amz-|x-goog-)?signature|(?:app|ws)?key|code|j?sessionid|hmac|ticket"
        rf"|client_assertion|code_verifier))=({_URL_PART}{{16,}})",
    ),
    # An app's id is a key to some services. Where it is only a number, it is public.
    Literal("appid= app_id=", rf"(?i:[?&]app_?id)=(?!\d++\b)({_URL_PART}{{8,}})"),
)

_NAME_KEYWORDS = "pass pw secret token cred key auth cookie jwt bearer _pat otp cvv cvc mnemonic"
# This cheap pattern selects the names that `is_credential_name` then checks.
_NAME_END = (
    r"(?i:pass(?:words?|wd|phrase|code)?|pwd?|secrets?|token|cred(?:entials?|s)|keys?|auth"
    r"|authorization|cookies?|jwt|bearer|_pat|otp|cv[vc]|mnemonic)(?:[A-Z0-9_-][\w-]{0,40})?"
)
_NAME = rf"(?<![\w-])([\w-]{{0,80}}?{_NAME_END})"
_Q = r"""\\{0,7}["']"""
_SCHEME = r"(?:(?i:bearer|basic|token|digest|apikey|bot|negotiate) ++)?+"
_WIDE_SIGNS = "\uff1a\uff1d\ufe55\ufe66\u2236"
_WIDE_QUOTES = "\u201d\u2019\u300d\u300f\u3011\uff02\uff07"
_WIDE_SPACES = "\xa0\u202f\u3000"
_GAP = rf"[ \t{_WIDE_SPACES}]*+"
_FOREIGN_NAME = "|".join(form for name in FOREIGN_NAMES for form in (name, name.title()))


PAIRS = (
    # NAME=value, name = "value", "name": "value", name: value, --name=value
    After(
        _NAME_KEYWORDS,
        rf"{_NAME}(?:=|(?:{_Q}\]?)?(?:[ \t]*+(?:[:?]=|=>|=)|[ \t]*+:(?=[ \t\"'\\]))[ \t]*+"
        rf"|{_Q}:)(?![=~>]){_SCHEME}(?![\w.-]{{1,99}}+=[^=\s]{{1,999}}; )",
        is_credential_name,
        is_harmless,
    ),
    # The same with full-width or typographic punctuation, or a name in another language
    After(
        _NAME_KEYWORDS,
        rf"{_NAME}(?:[{_WIDE_QUOTES}]{_GAP}[:={_WIDE_SIGNS}]|(?:{_Q})?{_GAP}[{_WIDE_SIGNS}]"
        rf"|{_GAP}:[{_WIDE_SPACES}]|[{_WIDE_SPACES}]=){_GAP}{_SCHEME}",
        is_credential_name,
        is_harmless,
        needs=f"[{_WIDE_SIGNS}{_WIDE_QUOTES}{_WIDE_SPACES}]",
    ),
    After(" ".join(FOREIGN_NAMES), rf"(?:{_FOREIGN_NAME})(?:{_Q})?{_GAP}[:={_WIDE_SIGNS}]{_GAP}"),
    # const apiKey: string = "value", and "api_keys": ["value"]
    After(
        _NAME_KEYWORDS,
        rf"{_NAME}(?:: (?:str|string) = |(?:{_Q})? ?[:=] ?(?:\[|\w{{0,9}}(?:crypt|md5|sha\d*)\())"
        rf"(?={_Q})",
        is_credential_name,
    ),
    # In a sentence, a word is masked only if it looks random.
    Literal(
        "pass token key secret",
        r"(?i:\b(?:password|token|secret|(?:api|access) key)(?: is| provided| used)?:? ?)['\"]?"
        r"(?<=[ :'\"])([\w+/=.~-]{10,}+(?:[!#%*:@^][\w+/=.~-]++)*+)",
        _is_mixed,
    ),
    # After `password`, a digit is enough to tell a weak password from a word.
    Literal(
        "password",
        r"""(?i:\bpassword(?::| is | was ))([^\s"'`;&|<>()\\,]{4,}+)""",
        lambda word: re.search(r"\d", word) is not None and not re.fullmatch(r"[\d:.]{,5}", word),
    ),
    Literal("%3d", r"(?i:(?:password|token|secret|api_?key)%3D)((?:[\w.~-]|%(?!26)\w\w)++)"),
    # In a quoted header, the characters that would end a shell's word are part of the value.
    Literal(
        "-h",
        r"""(?:-H|--header) ?["'](?i:authorization|[\w-]{0,40}(?:key|token|secret)): ?"""
        rf"""{_SCHEME}([^\s"'`]++)["']""",
    ),
    Literal("signature=", r"\bSignature=([\w+/=]{16,})"),
    Literal(
        "authorization",
        r"(?i:authorization): ?[\w-]{2,40}+ ([\w.~+/-][\w.~+/%:-]{11,}+=*+)(?!\w)",
        lambda word: re.fullmatch(r"[a-z_./-]+|[A-Z][a-z]+=?", word) is None,
    ),
    Literal("_headers", r"""OTLP_\w{0,9}HEADERS=["']?[\w-]++=([^\s"'`;&|<>()]++)"""),
    # A header with no space after its colon. Quotes or -H tell it from `npm run token:rotate`.
    After(
        _NAME_KEYWORDS,
        rf"""(?:["']|-H ?)(?!secrets?:)([\w-]{{0,80}}?{_NAME_END}):(?![\s"':\\]){_SCHEME}""",
        is_credential_name,
    ),
    # --name value, also as neighbours in a list
    After(
        _NAME_KEYWORDS,
        rf"(?<![\w-])(-[\w-]{{0,80}}?{_NAME_END})(?:[ \t]++(?:\\\n\s*+)?|{_Q},\s*+(?=[\"'\\]))"
        rf"(?!\\?[\"']?-){_SCHEME}",
        is_credential_name,
        is_harmless,
    ),
    # {"name": "API_KEY", "value": "…"}, in JSON, YAML or the AWS CLI's shorthand
    After(
        "value",
        rf"(?i:name|key)(?:{_Q})?[:= ] ?(?:{_Q})?([\w/.-]{{0,80}}?{_NAME_END})(?:{_Q})?[,\s]++"
        rf"(?:{_Q}|--)?(?i:(?:parameter)?value)(?:{_Q})?[:= ] ?{_SCHEME}",
        is_credential_name,
    ),
    # A YAML value of several words, or on lines of its own
    Literal(
        "pass secret token key",
        r"(?im:^[ \t]*+(?:\w{0,40}_)?(?:password|passphrase|secret|token|(?:api|private)_key): )"
        r"(?:[|>]-?\n[ \t]++([\w+/=.-]++(?:\n[ \t]++[\w+/=]{16,}+)*+)"
        r"|(?<![Tt]oken: )(\w++(?: \w++)++)(?![^\r\n]))",
    ),
    Literal(
        "pass secret token key",
        r"(?i:<\w{0,40}(?:password|passphrase|secret|token|apikey)>)([^<\s]++)</",
    ),
    After(
        "pass secret token key auth cred",
        r"\b(?:set|setx|setenv|ENV) ++"
        rf"([\w/:.@-]{{0,80}}?{_NAME_END}) ++(?![-=])",
        lambda name: is_credential_name(name) and re.search(r"[_.:]|^[A-Z]+$", name) is not None,
    ),
    Literal(
        "bearer", r"(?i:\bbearer) ++((?![a-z]+\b)(?:\d++\|)?[\w.~+/-](?:[\w.~+/%=-]|:\b){11,}+)"
    ),
    Cookies("cookie", r"""(?i:cookie): ?((?:[\w.-]++=[^\s;"'`\\|&<>()]*+(?:; ?)?)++)"""),
    After("password", rf"(?i:\bpassword)(?: ++[EN]?|\()(?={_Q}[^\s,;:])"),
    After("password for", r"(?i:\bset password for) \S{1,200}+ ?+= ?+"),
    After("identified", r"(?i:\bidentified (?:with \w++ )?(?:by|as) ++(?:password ++)?+)"),
    After("machine", r"\bmachine \S{1,253}+\s++login \S{1,99}+\s++password "),
    InsertedRows(
        "insert", r"(?i:\binsert into [^\s(]{1,200}+\s*+\(([^()]{1,2000}+)\)\s*+values)\s*+\("
    ),
)

_ARGUMENT = (
    r"""(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+'|[\w$.\[\]'"]{1,99}+(?:\([^()\n]{0,99}+\))?),\s*+"""
)
_KEY = rf"([\w#.:\[\]=-]{{0,80}}?{_NAME_END})\]?"
_STRING_NEXT = rf"(?=[bfru]?{_Q})"
_FALLBACK = (
    r"\|\||\?[?:]|\bor\b|\| ?default[( ]|\.unwrap_or(?:_else)?\((?:\|_?\|)?"
    r"|\.(?:orElse|getOrElse|fill|type|send_keys|sendKeys)\("
)
CODE = (
    # A shell's or Spring's default: ${NAME:-value}, ${db.password:value}
    Default("${", r"\$\{([\w.]{1,80}+)(?::?[-=]|:(?![?+ ]|\d\d?[:}]))", is_credential_name),
    # getenv("NAME", "value"), ENV.fetch("NAME") { "value" }, page.fill("#password", "value")
    After(
        _NAME_KEYWORDS,
        r"(?i:env|get|fetch|fill|type|set|put|add|config|header|option|define)\w{0,20}+"
        rf"\(\s*+(?:key ?= ?)?{_Q}{_KEY}{_Q}"
        rf"(?:,\s*+(?:default(?:_?[vV]alue)?(?: ?=|:) ?)?|\) ?\{{ ?){_STRING_NEXT}(?!.-)",
        is_credential_name,
        needs=r"""\(\s*+(?:key ?= ?)?\\*+["']""",
    ),
    # env.NAME || "value", var("NAME").unwrap_or("value"), getByLabel("Password").fill("value")
    After(
        _NAME_KEYWORDS,
        rf"{_NAME}(?:{_Q})?[\])]{{0,2}}+\s*+(?:{_FALLBACK})\s*+{_STRING_NEXT}",
        is_credential_name,
        needs=_FALLBACK,
    ),
    # login(user, "value")
    After(
        "login log_in signin sign_in auth credential bind",
        r"(?i:(?:log_?in|sign_?in\w{0,30}|auth|authenticate|authentication|credentials?|bind_s)\("
        rf"|\bauth ?[=:] ?[(\[])\s*+{_ARGUMENT}{_STRING_NEXT}",
    ),
    # getConnection(url, user, "value")
    After(
        "connect mysqli pdo( set_password plainauth ftp",
        r"(?:getConnection|mysqli?_connect|new mysqli|new PDO|keyring\.set_password|PlainAuth"
        r"|FTP(?:_TLS)?)"
        rf"\(\s*+{_ARGUMENT}{_ARGUMENT}{_STRING_NEXT}",
    ),
    After(
        "password( token( key( secret(",
        r"(?i:(?:set|with|check|hash)_?(?:password|(?:access_?|auth_?)?token|api_?key))\("
        r"""(?=["'][^"']{1,999}+["']\))""",
    ),
    # pydantic quotes what it refused, which may be a secret under any name or a part of one.
    After("input_value=", rf"\binput_value={_STRING_NEXT}"),
    Literal(
        "input_value=", r"\binput_value=[{\[][^\n]{0,30}?\.\.\.([^\n;&|]{1,30}?)'?[}\]], input_"
    ),
    After(
        "loc",
        rf"""\bloc["']: ?[(\[][^()\[\]]{{0,99}}?["']([\w-]{{0,80}}?{_NAME_END})["'],?[)\]]"""
        r"""[^{}]{0,200}?["']input["']: ?""",
        is_credential_name,
    ),
)


def _option(keywords: str, program: str, flag: str) -> Option:
    return Option(keywords, rf"""[ \t]["']?(?:{flag})(?!-)""", program=program)


_USER = r"""[ =]*+[^\s:"']{0,99}+:"""
COMMANDS = (
    _option("mysql maria", r"mysql\w*|mariadb[\w-]*", r"-p(?!rint|ath\b|erm\b|rune|\d+:)"),
    _option("sshpass", "sshpass", r"(?<=sshpass )-p *+"),
    _option("login mongo", r"login|mongo\w*", r"-p ++(?!\d+:\d)"),
    _option("twine cqlsh cypher-shell", "twine|cqlsh|cypher-shell", r"-p ++"),
    _option("useradd usermod", "useradd|usermod", r"-p ++"),
    _option("az ", r"az (?:sql|mysql|postgres)", r"-p ++"),
    _option("-keychain", r"security [\w-]+-keychain", r"-p ++"),
    _option("ipmitool security", "ipmitool|security import", r"-P ++"),
    _option("nuget", "nuget push", r"-k ++"),
    _option("lftp", "lftp", r"-u [^\s,]{1,99}+,"),
    # These commands take the secret as a word with no flag.
    After(
        "login authtoken unseal poetry requirepass masterauth alias",
        r"\b(?:(?:cargo|wandb) login|ngrok (?:config add-)?authtoken|vault operator unseal"
        r"|poetry config (?:pypi-token\.\S++|http-basic\.\S++ \S++)|requirepass|masterauth"
        r"|mc alias set \S++ \S++ \S++) ++(?![-#])",
    ),
    After("net user", r"\bnet user [^\s/;&|]++ ++(?![/*])"),
    _option("redis-cli valkey-cli", "redis-cli|valkey-cli", r"-a ++|(?i:auth) ++"),
    _option("sqlcmd bcp mosquitto_", r"sqlcmd|bcp|mosquitto_\w+", r"-P *+"),
    _option("zip", "zip|unzip", r"-P ++"),
    _option("ldap", r"ldap\w+", r"-w ++"),
    _option("7z", "7za?", r"-p"),
    _option("openssl", "openssl", r"-k ++|-pass(?:in|out)? pass:"),
    _option("keytool jarsigner", "keytool|jarsigner", r"-\w{0,9}(?:store|key)pass ++"),
    _option("ssh-keygen", "ssh-keygen", r"-[NP] ++"),
    _option("secret", "gh secret set", r"(?:-b|--body)[ =]++"),
    _option("put-parameter", "put-parameter", r"--value[ =]++"),
    _option("keyvault", "keyvault secret set", r"--value[ =]++"),
    _option("secret", "create secret", r"""--from-literal[ =]["']?[\w.-]++="""),
    _option("secret vault", "secrets set|vault kv put|vault write", r"[\w.-]++="),
    _option("vault", "vault login", r"(?<=login )(?![\w]+=)"),
    _option("htpasswd", "htpasswd", r"-\w{0,4}b\w{0,4} \S++ \S++ "),
    _option("curl", "curl", rf"(?:-[a-zA-Z]{{0,4}}[uU]|--user|--proxy-user){_USER}"),
    Literal("curl", r"""[ \t](?:-u|--user)[ =]?["']?([\w-]{12,}+):(?![^\s"'])"""),
    _option("-a ", "https?|xh", rf"-a {_USER}"),
    _option("smbclient", "smbclient", r"-U ?[^\s%]{1,99}+%"),
    _option("sqlplus", "sqlplus", r"\w++/"),
    _option("vercel", "vercel", r"-t ++"),
    _option("mysqladmin", "mysqladmin", r"password ++"),
    _option("-password", r"security add-\w+-password", r"-w ++"),
    _option("rabbitmqctl", "rabbitmqctl", r"(?:add_user|change_password) \S++ "),
    _option("secrets set", "secrets set", r"(?<=set )[\w:.]++ (?![\w.-]++=|[#<>])"),
    _option("pulumi", "pulumi config set", r"--secret [\w:.]++ "),
    After("-securestring", r"(?i:ConvertTo-SecureString(?: -String)?) ++(?!-)"),
    _option("curl", "curl", r"""-b ++(?=["']?[\w.-]+=)"""),
    Literal(
        "curl",
        r"""[ \t](?:-u|--user)[ =]?(?:"[^\s:"]{0,99}+:([^"\n]++)"|'[^\s:']{0,99}+:([^'\n]++)')""",
    ),
)

# These programs store or check what they read, and never run it.
_STORES_INPUT = (
    r"(?:sudo |npx |bunx )?(?:gcloud (?:[\w=.-]++ ){0,5}secrets (?:create|versions add)"
    r"|(?:docker|podman|gh|wrangler(?: pages)?|flyctl|fly|doppler|infisical|supabase)"
    r" secrets? (?:create|put|set|bulk|import)|(?:docker|podman|helm registry|\w++ auth) login"
    r"|firebase \w++:secrets:set|kubectl create secret|aws secretsmanager|aws ssm put-parameter"
    r"|az keyvault secret set|vault (?:kv put|write|login)|vercel env add|(?:go)?pass insert"
    r"|secret-tool store|ansible-vault encrypt_string|systemd-creds encrypt|pulumi config set"
    r"|chpasswd|(?:ht|smb)?passwd|cryptsetup|kinit)\b"
)
_SAME_COMMAND = r"[^\n;|&<]{0,200}"
# Any other program might run its input, so only a single word of that input is masked.
_ASKS_FOR_SECRET = (
    rf"(?:sudo -S|{_SAME_COMMAND}?(?:--(?:password|token|passphrase)-(?:stdin|fd)|--with-token"
    r"| secrets? (?:put|set|create)\b))"
)
_INPUT_KEYWORDS = "secret login passw pass token vault vercel creds crypt kinit sudo ssm pulumi"
_PRINT = r"""\b(?:echo|printf)(?: ++-[neE-]{1,3}+)*+(?: ++["']?%[sb](?:\\n)?["']?)?+ ++"""
_PIPE = r"\s*+(?:\\\n\s*+)?\|\s*+(?:\\\n\s*+)?(?:(?:base64|tr)\b[^\n;|&]{0,20}+\| ?)?"
_BARE = r"""[^\s"'|;&<>]{1,999}+"""
_DELIMITER = r"""<<-? ?["']?(\w++)["']?"""
PIPED = (
    Literal(
        _INPUT_KEYWORDS,
        rf"""{_PRINT}(?:'([^']++)'|"((?:[^"\\]|\\.)++)"|({_BARE}(?: {_BARE}){{0,9}}+))"""
        rf"{_PIPE}{_STORES_INPUT}",
        needs=r"\|",
    ),
    Literal(
        _INPUT_KEYWORDS, rf"""{_PRINT}["']?({_BARE})["']?{_PIPE}{_ASKS_FOR_SECRET}""", needs=r"\|"
    ),
    # A word that is written to a file with a secret's name, or a line of PostgreSQL's `.pgpass`
    Literal(
        "pass token secret key",
        rf"""{_PRINT}["']?(?:(?:[^\s:]{{1,99}}+:){{4}})?([^\s"'|;&<>=]{{6,999}}+=*+)["']? ?>>? ?"""
        r"""["']?[\w$~/.-]{0,200}?"""
        r"(?:pgpass|password|token|secret|api[_-]?key)(?:\.txt)?(?![\w/.-])",
        needs=">",
    ),
    After("<<<", rf"\b(?:{_STORES_INPUT}|login\b){_SAME_COMMAND}+<<< ?+"),
    Literal(
        "<<<",
        rf"""(?:-stdin|-fd|\bsudo -S)\b{_SAME_COMMAND}+<<< ?["']?([^\s"'|;&<>]++)"""
        r"""(?:["']|(?m:$)|[;&|]| [&|])""",
    ),
    Heredoc(_INPUT_KEYWORDS, rf"\b{_STORES_INPUT}{_SAME_COMMAND}+{_DELIMITER}\n", needs="<<"),
    Heredoc(
        _INPUT_KEYWORDS, rf"\bcat {_DELIMITER}{_PIPE}{_STORES_INPUT}{_SAME_COMMAND}+\n", needs="<<"
    ),
)

SECRETS = (*TOKENS, *URLS, *PAIRS, *CODE, *COMMANDS, *PIPED)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


_NO_ID_BEFORE, _NO_ID_AFTER = r"(?<![\w.-])", r"(?![\w-]|\.\d)"
PERSONAL_DATA = (
    # The domain stays, since it says whether mail left the company. `git@host:` is no address.
    Finder("@", r"(?<![\w.%+/-])(?!git@)([\w.%+-]{1,64}+)@(?:[\w-]++\.)++[A-Za-z]{2,}+(?!:\S)"),
    Finder(
        "",
        rf"{_NO_ID_BEFORE}(?:\+\d(?:[ .-]?\(?\d\)?){{7,14}}|\(\d{{3}}\) ?\d{{3}}-\d{{4}}"
        rf"|\d{{3}}[.-]\d{{3}}[.-]\d{{4}}|0\d{{1,3}}-\d{{3,4}}-\d{{4}}){_NO_ID_AFTER}",
    ),
    Finder(
        "",
        rf"{_NO_ID_BEFORE}[2-6]\d{{3}}(?:[ -]?\d{{4}}[ -]?\d{{4}}[ -]?\d{{4}}"
        rf"|[ -]?\d{{6}}[ -]?\d{{4,5}}){_NO_ID_AFTER}",
        _passes_luhn,
    ),
)
