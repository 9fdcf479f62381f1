"""The names that people give to columns, speakers and splits."""

import re
import unicodedata
from functools import lru_cache

# For each meaning, tiers of folded names. A name loses to one in an earlier tier, and ties with its own.
COLUMNS = {
    meaning: [tier.split() for tier in tiers]
    for meaning, tiers in {
        "query": [
            "query",
            "queries question questions q prompt instruction 问题 问 質問 질문",
            "input inputs inputtext post src human userinput usermessage sourcetext request",
            "message text utterance",
            "user source customer patient",
        ],
        "response": [
            "response",
            "responses answer answers a reply completion output outputs 回答 答案 回复 答 답변",
            "outputtext targettext tgt assistant bot gpt chatbot botresponse",
            "target agent doctor",
        ],
        "context": ["context", "history"],
        "turns": ["turns messages conversations", "utterances conversation dialog dialogue chat log"],
        "text": ["text utterance content", "message value body", "line sentence"],
        "speaker": ["role", "speaker from", "speakerid sender author character", "user username name"],
        "dialogue": [
            "dialogueid",
            "dialogid conversationid convid",
            "chatid threadid sessionid",
            "dialogue dialog conversation root",
        ],
        "position": ["utteranceid utteranceidx turnid turnindex turnnumber turn"],
        "parent": ["replyto inreplyto parentid"],
        "id": ["id messageid utteranceid"],
        "addition": ["input"],
        "role": ["responserole"],
        "system": ["system systemprompt"],
    }.items()
}

ROLES: dict[str | None, str] = {
    **dict.fromkeys(("user", "human", "prompter", "customer"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "chatbot", "model", "ai", "agent"), "assistant"),
    "system": "assistant",  # where it is a speaker at all
}

SPLITS = {"train": "train", "test": "test", **dict.fromkeys(("valid", "validation", "dev", "val"), "valid")}


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Dialogue ID`, `dialogue_id` and `DialogueID` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def splits_named(name: str) -> set[str]:
    """The splits that are whole words of a name: `dialogues_train.txt` has one, `contest.txt` none."""
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return {SPLITS[word] for word in words if word in SPLITS}
