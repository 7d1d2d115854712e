/* UTF-8 validation, normalization and case folding, by utf8proc. */
#pragma once

#include "util/buffer.h"

/* False also for text that contains NUL. */
bool pl_is_utf8(purelin_string_view text);

/* Both trim the text. The result lies in the text or in `storage`, which must not hold the text.
 * Invalid UTF-8 is only trimmed. False if allocation fails. */

/* NFC, with every Unicode space as U+0020. */
bool pl_normalize_text(purelin_string_view text, pl_vector *storage, purelin_string_view *result);
/* A key shared by texts that differ only in case or in compatibility forms, such as full width. */
bool pl_fold_case(purelin_string_view text, pl_vector *storage, purelin_string_view *key);
