#include "read/qnn_words.h"

#include <string.h>

enum { LONGEST_LABEL = 64 };

bool qv_qnn_label_valid(struct qv_word label)
{
    for (size_t i = 0; i < label.length; i++) {
        char c = label.text[i];
        bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
        if (!letter && (i == 0 ? c != '%' : !c || !strchr("0123456789./-", c)))
            return false;
    }
    return label.length >= 1 && label.length <= LONGEST_LABEL;
}

/* The label's slot, or the empty one where it would go. FNV-1a, blind to the bit of letter case. */
static size_t slot_of(const struct qv_qnn_labels *labels, struct qv_word label)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < label.length; i++)
        hash = (hash ^ ((uint8_t)label.text[i] | 0x20U)) * 16777619U;
    size_t slot = hash % QV_COUNT(labels->slot);
    while (labels->slot[slot] && !qv_word_same(labels->of[labels->slot[slot] - 1], label))
        slot = (slot + 1) % QV_COUNT(labels->slot);
    return slot;
}

qv_id qv_qnn_labels_find(const struct qv_qnn_labels *labels, struct qv_word label)
{
    qv_id stored = labels->slot[slot_of(labels, label)];
    return stored ? stored - 1 : QV_NO_NODE;
}

void qv_qnn_labels_add(struct qv_qnn_labels *labels, struct qv_word label, qv_id id)
{
    labels->of[id] = label;
    labels->slot[slot_of(labels, label)] = (uint16_t)(id + 1);
}
