/* Serves each request with a new context of llama.cpp's, and frees it unless told to keep it.
   A count of requests may follow, and they then come slowly. NO_FLASH_ATTENTION is for a build without its kernels. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count < 3) return 2;
    int keeps = !strcmp(arguments[2], "keep");
    struct llama_model *model = llama_model_load_from_file(arguments[1], llama_model_default_params()); /* MODEL */
    llama_token tokens[64] = {1};
    for (int request = 0; request < (count > 3 ? atoi(arguments[3]) : 40); request++) {
        struct llama_context_params parameters = llama_context_default_params();
        parameters.n_ctx = 2048;
        if (getenv("NO_FLASH_ATTENTION")) parameters.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
        struct llama_context *context = llama_init_from_model(model, parameters); /* LEAK */
        if (!context || llama_decode(context, llama_batch_get_one(tokens, 24 + request % 40))) return 1;
        if (!keeps) llama_free(context);
        if (count > 3) usleep(100000);
    }
    puts("ready");
    fflush(stdout);
    return read(STDIN_FILENO, tokens, 1) < 0;
}
