//! Word lists. Each is in folded form. Changing one means raising `TERMS_VERSION`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

/// Function words. Those of other languages that are also English nouns or verbs are left out.
const STOP_WORDS: &str = "\
    a about above after again against all also am an and any are as at be because been before \
    being below between both but by can could d did do does doing done down during each few for \
    from further had has have having he her here hers herself him himself his how i if in into is \
    it its itself just ll m me might more most much must my myself no nor not now of off on once \
    only or other our ours ourselves out over own re s same shall she should so some such t than \
    that the their theirs them themselves then there these they this those through to too under \
    until up us ve very was we were what when where which while who whom whose why will with \
    would you your yours yourself yourselves \
    el la los las un una unos del de en es que y por para como cual cuando donde quien mi su lo se \
    le les une des du et est qui quel quelle quand dans je tu il elle nous vous mon ma mes ce au \
    der das dem ein eine einen und ist sind ich mein meine wie wo wann wer nicht mit von zu im \
    um uma os da dos em nao meu minha qual onde di che della gli mio \
    и в во не на я он она они мы вы ты с со что как где когда кто это по к у из за от для о мои моя \
    时候 请问 一下 可以 知道 记得 告诉 为什 多少 です ます した から まで";

/// Particles, pronouns and question words of Chinese, Japanese and Korean.
const STOP_CHARACTERS: &str = "的了是在我你您他她它们們吗嗎呢吧啊呀和与與也都就这這那哪什么麼怎谁誰有个個\
    のはがをにでとかも何私은는이가을를에의요";

/// Irregular English forms, which a stemmer cannot relate: the base, then its forms.
const IRREGULAR: &str = "\
    become became,begin began begun,bend bent,bite bitten,blow blew blown,break broke broken,\
    bring brought,build built,burn burnt,buy bought,catch caught,child children,\
    choose chose chosen,come came,deal dealt,dig dug,draw drew drawn,dream dreamt,\
    drink drank drunk,drive drove driven,eat ate eaten,fall fell fallen,feed fed,feel felt,\
    fight fought,find found,fly flew flown,foot feet,forget forgot forgotten,\
    forgive forgave forgiven,freeze froze frozen,get got gotten,give gave given,go went gone goes,\
    grow grew grown,hang hung,hear heard,hide hid hidden,hold held,keep kept,knife knives,\
    know knew known,lead led,learn learnt,lend lent,lose lost,make made,man men,mean meant,\
    meet met,mouse mice,overcome overcame,pay paid,person people,rebuild rebuilt,\
    rewrite rewrote rewritten,ride rode ridden,run ran,say said,see saw seen,seek sought,sell sold,\
    send sent,shake shook shaken,shelf shelves,shoot shot,show shown,sing sang sung,sit sat,\
    sleep slept,speak spoke spoken,spend spent,stand stood,steal stole stolen,stick stuck,\
    strike struck,swim swam swum,take took taken,teach taught,tell told,think thought,\
    throw threw thrown,tooth teeth,understand understood,wake woke woken,wear wore worn,\
    wife wives,win won,woman women,write wrote written";

pub(super) fn is_stop_word(word: &str) -> bool {
    static SET: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    SET.contains(word)
}

pub(super) fn is_stop_character(character: &str) -> bool {
    STOP_CHARACTERS.contains(character)
}

pub(super) fn base_form(word: &str) -> &str {
    static BASES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let groups = IRREGULAR.split(',').filter_map(|group| group.split_once(' '));
        groups.flat_map(|(base, forms)| forms.split(' ').map(move |form| (form, base))).collect()
    });
    BASES.get(word).copied().unwrap_or(word)
}
