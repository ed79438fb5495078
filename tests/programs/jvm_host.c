/* Usage: cuda-first|jvm-first OPTION. Runs Faults.provoke in a JVM that checks its signal handlers. Keeps 3 MiB. */
#include "support.h"
#include <jni.h>

int main(int count, char **arguments) {
    JavaVM *jvm;
    JNIEnv *java;
    void *block;
    CHECK(count != 3);
    JavaVMOption options[] = {{.optionString = "-Xcheck:jni"}, {.optionString = arguments[2]}};
    JavaVMInitArgs setup = {.version = JNI_VERSION_1_8, .nOptions = 2, .options = options};
    if (IS(arguments[1], "cuda-first")) CHECK(cudaMalloc(&block, 3 * MIB));
    CHECK(JNI_CreateJavaVM(&jvm, (void **)&java, &setup));
    if (IS(arguments[1], "jvm-first")) CHECK(cudaMalloc(&block, 3 * MIB));
    jclass faults = (*java)->FindClass(java, "Faults");
    CHECK(!faults);
    (*java)->CallStaticVoidMethod(java, faults, (*java)->GetStaticMethodID(java, faults, "provoke", "()V"));
    /* The JVM looks at its handlers every few milliseconds. */
    usleep(300000);
    CHECK((*java)->ExceptionCheck(java) || (*jvm)->DestroyJavaVM(jvm));
}
